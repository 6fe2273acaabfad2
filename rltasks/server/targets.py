"""From the words of `rltasks serve` to what it serves."""

from collections.abc import Sequence
from typing import Any

from rltasks.errors import ConfigError, require
from rltasks.problems.entries import task_specs
from rltasks.recipe import Recipe
from rltasks.rewards import parse_rewards
from rltasks.sources import core, gym

# The keys that change what a client sees. The rest are about training and prompts, which are the client's affair.
SERVED_KEYS = ("seed", "answer_format", "extractor", "rewards", "partial_credit", "max_turns")


def merged_recipe(targets: Sequence[str]) -> Recipe:
    """One recipe with every target's tasks. Recipes must not disagree on how to score; the first seed counts."""
    keys: dict[str, Any] = {"tasks": [], "eval_tasks": []}
    for target in targets:
        recipe = _recipe(target)
        if recipe.options:  # a mistyped key may hide among these, and reading the environment finds it
            recipe.environment()
        for key in ("tasks", "eval_tasks"):
            keys[key] += [spec for spec in task_specs(recipe.keys.get(key), key) if spec not in keys[key]]
        given = {key: value for key, value in recipe.keys.items() if value is not None}
        for key in (*SERVED_KEYS, *["max_completion_length"] * ("length" in parse_rewards(given.get("rewards")))):
            if key in given and keys.setdefault(key, given[key]) != given[key] and key != "seed":
                raise ConfigError(f"{target} and an earlier recipe differ in `{key}`. Serve them on separate ports.")
    return Recipe("served", keys)


def _recipe(target: str) -> Recipe:
    if target == "reasoning-gym":
        return Recipe(target, {"tasks": gym.names()})
    if target == "reasoning-core":
        require("reasoning_core", "core")
        return Recipe(target, {"tasks": [f"core:{name}" for name in core.names()]})
    return Recipe.read(target)
