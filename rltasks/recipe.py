"""Recipes: one YAML file with an environment's keys and TRL's. Reading one imports neither torch nor TRL."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rltasks.environment import Environment
from rltasks.errors import ConfigError, check_near_misses, check_number, unknown
from rltasks.settings import SETTING_NAMES, Settings

logger = logging.getLogger(__name__)

SHIPPED = Path(__file__).parent / "recipes"
MAX_RECIPE_BYTES = 1 << 20
OWN_KEYS = ("tasks", "eval_size", *SETTING_NAMES)
_SHARED_KEYS = ("seed", "chat_template_kwargs")  # TRL has them too
_RETIRED_KEYS = ("dynamic_sampling", "screening")  # in recipes of version 0.1.0
_TEXT_KEYS = (
    "system_prompt",
    "instruction",
    "prefill",
    "output_dir",
    "run_name",
    "model_name_or_path",
    "model_revision",
)


class _Loader(yaml.SafeLoader):
    """Unlike PyYAML's default loader, this reads `1e-6` as a number, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def _parse_yaml(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"Can't read {origin} as YAML: {error}") from None


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Parse `--key value`, `--key=value`, `--key a b` (a list), and `--key` or `--no_key`. Values are YAML."""
    given: dict[str, list[str]] = {}
    values = None
    for word in words:
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            values = given[key.replace("-", "_")] = [value] if equals else []
        elif values is None:
            raise ConfigError(f"Unexpected argument {word!r}. Override a recipe's key with `--key value`.")
        else:
            values.append(word)
    overrides: dict[str, Any] = {}
    for key, values in given.items():
        parsed = [value if key in _TEXT_KEYS else _parse_yaml(value, f"--{key}") for value in values]
        if parsed:
            overrides[key] = parsed[0] if len(parsed) == 1 else parsed
        else:
            overrides[key.removeprefix("no_")] = not key.startswith("no_")
    return overrides


@dataclass(frozen=True)
class Recipe:
    name: str
    keys: dict[str, Any]

    @classmethod
    def read(cls, target: str | Path, overrides: Mapping[str, Any] | None = None) -> "Recipe":
        """Read a recipe by its path or its shipped name. A task's name gives a recipe with only that task."""
        path = _locate(str(target))
        if path is None:
            check_near_misses("recipe or task", [target], shipped_recipes(), cutoff=0.87)
            return cls(re.sub(r"\W+", "-", str(target)), {"tasks": [target], **(overrides or {})})
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise ConfigError(f"{path} is over {MAX_RECIPE_BYTES >> 20} MiB, too large for a recipe.")
        keys = _parse_yaml(path.read_bytes(), path)
        if not isinstance(keys, dict):
            raise ConfigError(f"{path} must hold `key: value` lines, with `tasks:` among them.")
        retired = [keys.pop(key, None) for key in _RETIRED_KEYS]
        if any(retired):
            logger.warning(
                f"{path} sets `dynamic_sampling` or `screening`, which no longer have an effect. To learn from fewer "
                "rollouts, use `curriculum: adaptive` and `replay: 3`."
            )
        return cls(path.stem, {**keys, **(overrides or {})})

    @property
    def options(self) -> dict[str, Any]:
        """The keys that are for TRL's `GRPOConfig` and `ModelConfig`."""
        return {key: value for key, value in self.keys.items() if key not in OWN_KEYS or key in _SHARED_KEYS}

    @property
    def eval_size(self) -> int | None:
        return self.keys.get("eval_size")

    def environment(self) -> Environment:
        check_near_misses("recipe key", self.keys, OWN_KEYS, cutoff=0.87)  # stricter, since TRL has similar keys
        if not self.keys.get("tasks"):
            raise ConfigError(f"The recipe {self.name} needs `tasks:`, such as [chain_sum]. See `rltasks list`.")
        if self.eval_size is not None:
            check_number("eval_size", self.eval_size, whole=True)
        settings = {key: self.keys[key] for key in SETTING_NAMES if self.keys.get(key) is not None}
        return Environment(self.keys["tasks"], Settings(**settings))


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def _locate(target: str) -> Path | None:
    path, shipped = Path(target).expanduser(), shipped_recipes()
    if ":" not in target and path.is_file():
        return path
    if path.stem in shipped and target in (path.stem, path.stem + ".yaml", f"recipes/{path.stem}.yaml"):
        return shipped[path.stem]
    if ":" not in target and (path.suffix or "/" in target):
        nearby = [str(file) for file in path.parent.glob("*.y*ml")]
        raise unknown("recipe file", target, [*nearby, *shipped])
    return None
