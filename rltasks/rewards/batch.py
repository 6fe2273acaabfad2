"""Reading the problems and the model's replies out of the arguments that TRL gives a reward function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from rltasks.chat.template import Template
from rltasks.errors import ConfigError
from rltasks.scoring.reading import Completion, opening_of
from rltasks.task import Problem

_templates: "WeakKeyDictionary[Any, Template]" = WeakKeyDictionary()  # by trainer


def calling_trainer(columns: Mapping[str, Any]) -> Any:
    """Return the TRL trainer that is calling a reward function, or None. Its `log_metric` is a bound method."""
    owner = getattr(columns.get("log_metric"), "__self__", None)
    return owner if hasattr(owner, "processing_class") else None


def read_batch(
    prompts: Sequence[Completion] | None,
    completions: Sequence[Completion],
    stored: Sequence[str] | None,
    columns: Mapping[str, Any],
) -> tuple[list[Problem], Sequence[Completion]]:
    """Return each row's problem and reply. If the prompt begins the reply, that text is the problem's `opening`."""
    if episodes := columns.get("episode"):
        return [episode.sample.problem for episode in episodes], completions
    if stored is None:
        raise ConfigError("These rewards need the `problem` column of env.dataset(). Keep it in the dataset.")
    loaded = {text: Problem.loads(text) for text in set(stored)}
    problems = [loaded[text] for text in stored]
    if not prompts:
        return problems, completions
    opening, stop = "", None
    if template := _template_of(calling_trainer(columns), prompts[0]):
        completions = [_decoded(template, *pair) for pair in zip(completions, columns["completion_ids"], strict=True)]
        stop = template.text_turn_starts or None
        if not isinstance(prompts[0], str):
            opening = opening_of(template.render([{"role": "user", "content": "?"}]))
    for at, (problem, prompt) in enumerate(zip(problems, prompts, strict=True)):
        known = problem.opening or opening_of(prompt) or opening  # someone else may have applied the template
        if known != problem.opening or (stop and not problem.stop):
            problems[at] = replace(problem, opening=known, stop=problem.stop or stop)
    return problems, completions


def _template_of(trainer: Any, prompt: Completion) -> Template | None:
    """Return the trainer's template, or None if the trainer parses replies into reasoning, content and tool calls."""
    if trainer is None:
        return None
    if trainer not in _templates:
        _templates[trainer] = Template(trainer.processing_class, getattr(trainer, "chat_template_kwargs", None))
    template = _templates[trainer]
    parses = any(getattr(template.tokenizer, name, None) for name in ("response_template", "response_schema"))
    return None if parses and not isinstance(prompt, str) else template


def _decoded(template: Template, completion: Completion, tokens: Sequence[int]) -> Completion:
    """TRL drops every special token from a reply, even one that marks the rest as unfinished reasoning."""
    return completion if template.marks.isdisjoint(tokens) else template.decode(tokens)
