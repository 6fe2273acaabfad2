"""Curricula: pure objects that weigh (task, level) pairs, take results, and save their state as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from rltasks.curriculum.adaptive import Adaptive
from rltasks.curriculum.base import Arm, Curriculum, Group, WeightedTask
from rltasks.curriculum.staged import Staged, names_levels
from rltasks.curriculum.threshold import Threshold
from rltasks.errors import ConfigError, call_with, check_names

__all__ = ["Arm", "Curriculum", "Group", "WeightedTask", "build_curriculum", "climbs", "parse_curriculum"]

CURRICULA: dict[str, type[Curriculum]] = {
    "uniform": Curriculum,
    "staged": Staged,
    "threshold": Threshold,
    "adaptive": Adaptive,
}


def parse_curriculum(spec: Any) -> tuple[str, dict[str, Any]]:
    """The name and the options, from a name or from a mapping with a `name`."""
    options = dict(spec) if isinstance(spec, Mapping) else {"name": spec or "uniform"}
    if "name" not in options and "stages" not in options:
        raise ConfigError(f"A `curriculum` mapping needs a `name`, one of: {', '.join(CURRICULA)}.")
    name = options.pop("name", "staged")
    check_names("curriculum", [name], CURRICULA)
    return name, options


def climbs(spec: Any) -> bool:
    """Whether a curriculum moves between levels, so that its tasks should bring their ladders."""
    name, options = parse_curriculum(spec)
    return name in ("threshold", "adaptive") or (name == "staged" and names_levels(options.get("stages")))


def build_curriculum(spec: Any, tasks: Sequence[WeightedTask]) -> Curriculum:
    name, options = parse_curriculum(spec)
    return call_with(CURRICULA[name], options, f"option of the {name} curriculum", tasks)
