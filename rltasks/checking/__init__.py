"""Finding mistakes before training starts: `check` takes an environment, and `check_recipe` takes a recipe."""

from dataclasses import replace
from typing import Any

from rltasks.chat.template import load_tokenizer
from rltasks.checking.level import CHARACTERS_PER_TOKEN, LevelCheck
from rltasks.checking.report import LevelReport, Report, fault_of
from rltasks.environment import Environment
from rltasks.errors import ConfigError, check_number
from rltasks.problems.entries import load_entries
from rltasks.recipe import OWN_KEYS, Recipe
from rltasks.settings import SETTING_NAMES

SIZE = 128  # problems for each level, at most
SECONDS = 8.0  # shared among the levels
MAX_COMPLETION_LENGTH = 512  # TRL's default


def check(
    env: Environment,
    tokenizer: Any = None,
    max_completion_length: int | None = None,
    size: int = SIZE,
    seconds: float = SECONDS,
) -> Report:
    """Check a sample of every task and level for mistakes that would waste a training run. It needs no model.

    Example:
        >>> report = check(rltasks.make("chain_sum"), max_completion_length=64)
        >>> assert report.ok, report.all_faults

    Args:
        env: An environment from `rltasks.make` or `rltasks.mix`.
        tokenizer: The model's tokenizer. Without one, lengths in tokens are estimated from the number of characters.
        max_completion_length: The trainer's token limit, which the reference answers should fit in.
        size: The most problems to score at each level.
        seconds: The approximate time budget, shared among all levels. A slow generator gets a smaller sample.
    """
    check_number("size", size, least=2, most=100_000, whole=True)
    check_number("seconds", seconds)
    report, share = Report(), seconds / sum(len(entry.levels) for entry in env.entries)
    if tokenizer is None:
        report.notes.append(f"With no tokenizer, lengths are estimated at {CHARACTERS_PER_TOKEN} characters a token.")
    if env.grader.reader.extractor:
        report.notes.append("References were scored without the custom extractor, whose format is unknown.")
    for entry in env.entries:
        checks = [LevelCheck(env, entry, level, tokenizer, max_completion_length) for level in entry.levels]
        levels = [one.report for one in checks if one.run(size, share)]
        if not levels:
            levels = [LevelReport(entry.label, None, faults=["It has no rows at these levels."])]
        elif all(level.test is False for level in levels):
            levels[0].faults.append("No level has a problem in the test split, so the task can't be evaluated.")
        report.levels += levels
    return report


def check_recipe(
    recipe: Recipe,
    tokenizer: str | None = None,
    size: int = SIZE,
    seconds: float = SECONDS,
    gpu_memory: float | None = None,
) -> Report:
    """Check a recipe's keys, and its tasks against its model's tokenizer (or the one named) and its token limits.

    The report's `memory` says whether training fits a GPU of `gpu_memory` GB: by default this machine's, or else 80.
    """
    if gpu_memory is not None:
        check_number("gpu_memory", gpu_memory, least=1)
    report, options = Report(), recipe.options
    trains = bool(options.keys() - set(SETTING_NAMES))  # whether the recipe has any of TRL's training keys
    env = _environment(recipe, report)
    limit = options.get("max_completion_length", MAX_COMPLETION_LENGTH if trains else None)
    if trains:
        from rltasks.training.configs import check_options  # this loads torch, which a task's name doesn't need

        with fault_of(report):
            options = check_options(options, OWN_KEYS)
    if env is None:
        return report
    if trains and not report.levels:
        with fault_of(report):
            env.training_entries()
    loaded = _load_tokenizer(tokenizer, options, report)
    found = check(env, loaded, limit if isinstance(limit, int) else None, size, seconds)
    if trains and not report.faults:
        from rltasks.checking.memory import memory_notes

        longest = max((level.prompt_tokens.longest for level in found.levels if level.prompt_tokens), default=0)
        keys = {key: value for key, value in (recipe.keys | options).items() if value is not None}
        report.memory = memory_notes({"max_prompt_tokens": longest} | keys, gpu_memory)
    return Report(found.levels + report.levels, report.faults, report.notes + found.notes, report.memory)


def _environment(recipe: Recipe, report: Report) -> Environment | None:
    """Build the recipe's environment. Tasks that fail to load are left out, and added to the report."""
    with fault_of(whole := Report()):
        return recipe.environment()
    kept: dict[str, list[Any]] = {"tasks": [], "eval_tasks": []}
    for key, specs in kept.items():
        given = recipe.keys.get(key) or []
        for spec in given if isinstance(given, list) else [given]:
            name = spec.get("label", spec.get("name")) if isinstance(spec, dict) else spec
            with fault_of(level := LevelReport(str(name), None)):
                load_entries([spec], None, climbing=False)
                specs.append(spec)
            report.levels += [level] * bool(level.faults)
    if not report.levels:
        report.faults += whole.faults
    elif kept["tasks"]:
        with fault_of(report):
            return replace(recipe, keys={**recipe.keys, **kept}).environment()
    return None


def _load_tokenizer(named: str | None, options: dict[str, Any], report: Report) -> Any:
    trusted = options.get("trust_remote_code") is True
    if named:
        return load_tokenizer(named, trust_remote_code=trusted)
    if model := options.get("model_name_or_path"):
        try:
            return load_tokenizer(model, options.get("model_revision"), trusted)
        except ConfigError as error:
            report.notes.append(f"{error} Name another with --tokenizer.")
    return None
