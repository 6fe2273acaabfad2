"""`evaluate`: running a model on held-out problems, saving its samples as they finish, and resuming from them."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, Never

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from rltasks.chat.template import Template, load_tokenizer
from rltasks.chat.transcript import Reply
from rltasks.environment import Environment
from rltasks.episodes.loop import Batches, Policy
from rltasks.errors import ConfigError
from rltasks.evaluation.options import OPTION_NAMES, Options
from rltasks.evaluation.records import Record, problem_id
from rltasks.evaluation.runner import attempts_at, run_attempts
from rltasks.evaluation.statistics import summarise
from rltasks.evaluation.store import REPLIES, SUMMARY, Store, read_records, read_settings
from rltasks.problems.sampler import Sample
from rltasks.recipe import Recipe
from rltasks.task import stable_hash

logger = logging.getLogger(__name__)

Output = str | os.PathLike[str] | bool | None


@dataclass(frozen=True)
class Result:
    """The outcome of an evaluation. `evaluate` and `rescore` return one, and `Result.read` loads one from disk.

    Example:
        >>> result = Result.read("evals/before")
        >>> print(result.summary["accuracy"], result.summary["interval"])
        >>> mistakes = [record.completion for record in result.records if record.correct is False]

    Args:
        records: One for each attempt at each problem, with its `question`, `completion` and whether it is `correct`.
        settings: The model, and the settings for generation and scoring.
        folder: Where the result is stored, or None if it wasn't written to disk.
    """

    records: list[Record] = field(repr=False)
    settings: dict[str, Any]
    folder: Path | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The accuracy and other figures: overall, under "tasks", and under each task's "levels"."""
        return summarise(self.records)

    @classmethod
    def read(cls, source: "Result | str | os.PathLike[str]") -> "Result":
        """Load a stored result, given its folder or any file in that folder."""
        if isinstance(source, Result):
            return source
        folder = Path(source).parent if Path(source).is_file() else Path(source)
        return cls(settings=read_settings(folder), records=read_records(folder), folder=folder)


def evaluate(
    target: Any,
    model: Any = None,
    *,
    size: int | None = None,
    k: int | None = None,
    output: Output = None,
    progress: bool = True,
    tokenizer: Any = None,
    backend: str | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    max_completion_length: int | None = None,
    seed: int | None = None,
    dtype: str | None = None,
    model_revision: str | None = None,
    trust_remote_code: bool | None = None,
    batch_size: int | None = None,
    max_model_len: int | None = None,
    gpu_memory_utilization: float | None = None,
    tensor_parallel_size: int | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    concurrency: int | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    extra_body: Mapping[str, Any] | None = None,
    **mistyped: Never,
) -> Result:
    """Measure a model's accuracy on held-out problems, with the prompts and scoring that training uses.

    Example:
        >>> result = rltasks.evaluate("chain_sum", "HuggingFaceTB/SmolLM2-135M-Instruct", size=100)
        >>> print(result.summary["accuracy"], result.records[0].completion)

    Args:
        target: An environment, a task's name, a list of tasks, or a recipe's name or path.
        model: A Hub name, checkpoint, LoRA adapter, loaded model or served model's name. Default: the recipe's.
        size: The total number of problems. Default: the recipe's `eval_size`, or else that of `env.held_out()`.
        k: The number of attempts at each problem. Default: 1.
        output: A folder to write the samples to, or to resume from. True picks one under evals/. None writes nothing.
        progress: Whether to show a progress bar.
        tokenizer: A tokenizer or its name. Default: the model's. An endpoint is then sent text instead of messages.
        backend: "transformers", "vllm" or "endpoint". Default: "endpoint" with `base_url`, else vLLM if it can run.
        temperature: Default: 0 (greedy) if `k` is 1, and otherwise the recipe's, or 1.
        top_p: The threshold for nucleus sampling. Default: the recipe's, or 1.
        max_completion_length: The most tokens in a completion. Default: the recipe's, or 512.
        seed: The seed for a local model's generation. It doesn't change the problems. Default: 0.
        dtype: "bfloat16", "float16" or "float32". The default, "auto", is bfloat16 if the hardware supports it.
        model_revision: A branch, tag or commit on the Hub. Default: the recipe's, unless `model` is given.
        trust_remote_code: Whether the model's repository may run its own code. Default: the recipe's, or False.
        batch_size: How many completions a local model generates at once. Default: 128, or 2,048 for vLLM.
        max_model_len: vLLM's context length. Default: the model's, or the longest that fits in memory.
        gpu_memory_utilization: The share of each GPU's memory that vLLM takes. Default: 0.9.
        tensor_parallel_size: The number of GPUs that vLLM splits the model over. Default: 1.
        base_url: The address of an OpenAI-compatible endpoint, such as "http://127.0.0.1:8000/v1".
        api_key_env: The environment variable that holds the endpoint's key. Default: OPENAI_API_KEY, if it is set.
        concurrency: The number of requests in flight. Default: 16.
        retries: How often to retry a request. Default: 5.
        timeout: The seconds allowed for one request. Default: 600.
        extra_body: Fields to add to each request. A value of None removes that field.
    """
    given = {name: value for name, value in locals().items() if name in OPTION_NAMES} | mistyped
    env, recipe = open_target(target)
    evaluator = Evaluator(env, Options.resolve(given, recipe.options))
    samples = env.held_out((recipe.eval_size or None) if size is None else size, evaluator.tokenizer)
    return evaluator.run(samples, output, progress)


def as_recipe(target: Any) -> Recipe:
    if isinstance(target, Recipe):
        return target
    if isinstance(target, str | os.PathLike):
        return Recipe.read(os.fspath(target))
    return Recipe("mix", {"tasks": target})


def open_target(target: Any) -> tuple[Environment, Recipe]:
    if isinstance(target, Environment):
        return target, Recipe("environment", {})
    recipe = as_recipe(target)
    return recipe.environment(), recipe


def grading_settings(env: Environment) -> dict[str, Any]:
    settings = {name: getattr(env.settings, name) for name in ("answer_format", "partial_credit", "max_turns")}
    extractor = env.grader.reader.extractor
    options = [{key: entry.options.get(key) for key in ("scoring", "ground_truth")} for entry in env.entries]
    return {
        **settings,
        "stop": env.settings.stop_strings or None,
        "extractor": extractor and getattr(extractor, "__qualname__", type(extractor).__name__),
        "tasks": [entry.label for entry in env.entries],
        "scoring": _digest(options),
    }


class Evaluator:
    """Runs one model on problems. Their prompts must have been built with this object's `tokenizer`."""

    def __init__(self, env: Environment, options: Options) -> None:
        self.env, self.options = env, options
        self.local = None
        if options.backend != "endpoint":
            from rltasks.evaluation.local import LocalModel

            self.local = LocalModel(options)
        self.tokenizer = options.tokenizer
        if isinstance(self.tokenizer, str | Path):
            self.tokenizer = load_tokenizer(str(self.tokenizer), trust_remote_code=options.trust_remote_code)
        elif self.tokenizer is None and self.local:
            self.tokenizer = self.local.tokenizer()
        if self.tokenizer is None and env.settings.prefill:
            raise ConfigError("A chat endpoint can't take `prefill`. Give `--tokenizer NAME` to send prompts as text.")
        if self.tokenizer is None and env.settings.max_prompt_tokens:
            logger.warning("Without a tokenizer, prompts over `max_prompt_tokens` are not left out.")

    def run(self, samples: Sequence[Sample], output: Output, progress: bool) -> Result:
        settings, k = self._settings(samples), self.options.k
        folder = _fresh_folder(settings) if output is True else Path(output) if output else None
        with ExitStack() as stack:
            store = stack.enter_context(Store(folder, settings)) if folder else None
            records, kept = (store.records, store.replies) if store else ([], {})
            if records and progress:
                logger.warning(f"Resuming with the {len(records):,} samples in {folder}.")
            # A resumed evaluation must not repeat the random numbers of the attempts that it has.
            seed = stable_hash(self.options.seed, len(records), len(kept))
            keep = store.keep if store else lambda attempt, reply: None
            policy = partial(_resuming, kept, cache(lambda: self._policy(seed, keep)))
            attempts = attempts_at(samples, k, {(record.id, record.attempt) for record in records})
            fresh = stack.enter_context(closing(run_attempts(self.env, attempts, policy)))
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            console = Console(stderr=True)
            shown = progress and console.is_terminal
            bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not shown)
            task = stack.enter_context(bar).add_task("Evaluating", total=len(samples) * k, completed=len(records))
            for record in fresh:
                if store:
                    store.add(record)
                records.append(record)
                bar.advance(task)
            places = {problem_id(sample): place for place, sample in enumerate(samples)}
            result = Result(sorted(records, key=lambda record: (places[record.id], record.attempt)), settings, folder)
            if store:
                store.finish(result.summary)
        if failed := [record for record in records if record.error is not None]:
            again = " Run the same evaluation again to retry them." if folder else ""
            logger.warning(f"{len(failed):,} samples failed, and are in no figure.{again} The last: {failed[-1].error}")
        return result

    def _policy(self, seed: int, keep: Callable[[Any, Reply], None]) -> Policy:
        """Load the backend. It passes each reply to `keep` before it is graded, so an interruption loses none."""
        template = self.env.prompter(self.tokenizer).template
        if not self.local:
            from rltasks.evaluation.endpoint import Endpoint

            return Endpoint(self.options, template, self.env.settings, keep)
        assert isinstance(template, Template)
        local = self.local.backend(template, seed)

        def saving(attempts: Sequence[Any]) -> Batches:
            for batch in local(attempts):
                for attempt, reply in batch:
                    if reply is not None:
                        keep(attempt, reply)
                yield batch

        return saving

    def _settings(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """Return the settings that must match to resume: those that affect the result, not only the speed."""
        options, env = self.options, self.env
        names = ("k", "temperature", "top_p", "max_completion_length", "seed", "dtype", "model_revision", "base_url")
        # Prompts are hashed as messages, since some chat templates put today's date in the text.
        prompter = env.prompter()
        prompts = [env.settings.prefill, env.settings.chat_template_kwargs]
        return {
            **(self.local.identity() if self.local else {"model": options.model}),
            "tokenizer": options.tokenizer and str(getattr(options.tokenizer, "name_or_path", options.tokenizer)),
            "backend": self.local.kind if self.local else "endpoint",
            **{name: getattr(options, name) for name in names},
            "extra_body": _digest([options.extra_body or {}]),  # it may hold a secret
            **grading_settings(env),
            "size": len(samples),
            "problems": _digest(map(problem_id, samples)),
            "prompts": _digest([*prompts, *(prompter.messages(sample.problem) for sample in samples)]),
        }


def _resuming(kept: Mapping[Any, Reply], load: Callable[[], Policy], attempts: Sequence[Any]) -> Batches:
    """Give the replies that an interrupted run saved, and load the model only if more are needed."""
    rest = [attempt for attempt in attempts if attempt.next_turn not in kept]
    yield [(attempt, kept[attempt.next_turn]) for attempt in attempts if attempt.next_turn in kept]
    if rest:
        yield from load()(rest)


def _digest(values: Iterable[Any]) -> str:
    texts = (json.dumps(value, sort_keys=True, default=lambda other: type(other).__name__) for value in values)
    return f"{stable_hash(*texts):016x}"


def _fresh_folder(settings: Mapping[str, Any]) -> Path:
    """Return the folder of an unfinished evaluation with these settings, or else a new one under evals/."""
    model = re.sub(r"[^\w.-]+", "-", Path(settings["model"]).name)[:80]
    name = f"{model}-{_digest([settings])[:6]}"
    folders = (Path("evals", name if copy == 1 else f"{name}-{copy}") for copy in count(1))
    return next(folder for folder in folders if not (folder / SUMMARY).exists() or (folder / REPLIES).exists())
