"""Finding the levels at which a model is neither always wrong nor always right, and building a recipe for them.

GRPO learns only from problems whose attempts differ, so a level is judged by the share of its problems that have both
right and wrong attempts. Training problems are used, so that the held-out set doesn't influence the recipe.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Any, Never

from rltasks.curriculum import Arm
from rltasks.environment import Environment
from rltasks.errors import ConfigError, check_number
from rltasks.evaluation.evaluator import Evaluator, Output, Result, as_recipe, open_target
from rltasks.evaluation.options import OPTION_NAMES, Options
from rltasks.problems.entries import Entry, task_specs
from rltasks.problems.mix import MAX_ROWS
from rltasks.problems.sampler import Sample
from rltasks.recipe import Recipe
from rltasks.settings import Settings

LEAST_SIGNAL = 0.2  # a level is learnable if this share of its problems have both right and wrong attempts


@dataclass(frozen=True)
class Profile:
    result: Result
    recipe: dict[str, Any] | None  # None if no level is learnable


def profile(
    target: Any,
    model: Any = None,
    *,
    size: int = 10,
    k: int = 8,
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
) -> Profile:
    """Find the tasks and levels at which a model is sometimes right, and build a recipe that trains on them.

    Example:
        >>> found = profile(["chain_sum", "gcd"], "HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> print(found.recipe, found.result.summary["signal"])  # `recipe` is None if no level is learnable

    Args:
        target: An environment, a task's name, a list of tasks, or a recipe's name or path. Except in an environment, a
            task that has neither `levels` nor a `config` is tried at all its levels.
        size: The number of training problems for each task and level.
        k: The number of attempts at each problem, at least 2.

    The other arguments are described under `evaluate`.
    """
    given = {name: value for name, value in locals().items() if name in OPTION_NAMES} | mistyped
    check_number("size", size, least=1, most=MAX_ROWS, whole=True)
    check_number("k", k, least=2, whole=True)
    env, base = open_target(target if isinstance(target, Environment) else _with_all_levels(as_recipe(target)))
    resolved = Options.resolve(given, base.options)
    if not resolved.temperature:
        raise ConfigError("A profile needs a `temperature` above 0, or all attempts at a problem are the same.")
    evaluator = Evaluator(env, resolved)
    result = evaluator.run(_draw(env, evaluator.tokenizer, size), output, progress)
    measured = result.summary["tasks"]
    items = [_learnable_spec(one, measured[one.label]) for one in env.training_entries() if one.label in measured]
    if not (tasks := list(filter(None, items))):
        return Profile(result, None)
    changed = {
        setting.name: value
        for setting in fields(Settings)
        if (value := getattr(env.settings, setting.name)) != setting.default
    }
    trained = {task.label for task in env.training_tasks}
    untrained = [_spec(entry, entry.levels[0], entry.levels[-1]) for entry in env.entries if entry.label not in trained]
    found = {
        "model_name_or_path": getattr(resolved.model, "name_or_path", resolved.model),
        "tasks": tasks,
        "eval_tasks": untrained or None,
        **{key: getattr(resolved, key) for key in ("model_revision", "max_completion_length", "temperature", "top_p")},
    }
    kept = {key: value for key, value in {**changed, **base.keys}.items() if key not in found}
    return Profile(result, {key: value for key, value in found.items() if value is not None} | kept)


def verdict(figures: Mapping[str, Any]) -> str:
    if figures["signal"] is None:
        return "failed"
    return "learnable" if figures["signal"] >= LEAST_SIGNAL else "too easy" if figures["accuracy"] > 0.5 else "too hard"


def _with_all_levels(recipe: Recipe) -> Recipe:
    specs = [spec if spec.get("config") else {"levels": "all", **spec} for spec in task_specs(recipe.keys.get("tasks"))]
    return Recipe(recipe.name, {**recipe.keys, "tasks": specs})


def _draw(env: Environment, tokenizer: Any, size: int) -> list[Sample]:
    sampler = env.sampler("train", tokenizer, seed=0, distinct=True)
    arms = [Arm(task.label, level) for task in env.training_tasks for level in task.levels]
    samples = list(filter(None, sampler.draw(arms * size)))
    if not samples:
        raise ConfigError("These tasks give no training problem to profile.")
    return samples


def _learnable_spec(entry: Entry, figures: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return a task's recipe entry, from its lowest learnable level to its highest. Its weight is their mean signal."""
    levels = {int(level): own for level, own in figures["levels"].items()}
    if not (learnable := [level for level, own in levels.items() if verdict(own) == "learnable"]):
        return None
    low, high = min(learnable), max(learnable)
    signal = fmean(own["signal"] or 0 for level, own in levels.items() if low <= level <= high)
    return {**_spec(entry, low, high), "weight": max(round(signal, 2), 0.01)}


def _spec(entry: Entry, low: int, high: int) -> dict[str, Any]:
    spec = {"name": entry.name, **entry.options}
    if entry.label != entry.task.name:
        spec["label"] = entry.label
    if "levels" in entry.options:  # a list of configs
        spec["levels"] = list(entry.options["levels"][low : high + 1])
    elif entry.task.levels > 1:
        spec["levels"] = [low, high]
    return spec
