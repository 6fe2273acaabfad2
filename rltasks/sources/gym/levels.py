"""Upstream's curricula as ladders of narrow bands, with the user's config laid over each. Runs in the workers."""

from collections.abc import Callable

from rltasks.errors import ConfigError
from rltasks.sources.gym.configs import Config, bound_pairs, build, config_class, to_json, typed


def _at_most(**limits: int) -> Callable[[Config], Config]:
    return lambda level: {key: min(level[key], limit) for key, limit in limits.items()}


# Changes to each of a task's levels.
REPAIRS: dict[str, Callable[[Config], Config]] = {
    "caesar_cipher": lambda level: {
        "min_rotation": min(level["min_rotation"], 15),
        "max_rotation": min(level["max_rotation"], 25),
    },
    "knight_swap": lambda level: {"min_nodes": max(level["min_nodes"], 6)},
    "modulo_grid": lambda level: {"max_target": max(level["max_target"], 1)},
    "rubiks_cube": _at_most(cube_size=6),
}


def ladder_of(name: str, config: Config) -> list[Config]:
    """The config of each level, easiest first."""
    config = to_json(typed(name, config))
    levels: list[Config] = []
    errors = []
    for band in _bands(name):
        level = _overlay(name, band, config)
        try:
            build(name, level)
        except ConfigError as error:
            errors.append(error)
        else:
            if level not in levels:
                levels.append(level)
    if not levels:
        raise errors[0]
    return levels


def _bands(name: str) -> list[Config]:
    from reasoning_gym.coaching.base_curriculum import DefaultCurriculumContext, RangeAttributeMode
    from reasoning_gym.factory import CURRICULA

    if name not in CURRICULA:
        return [{}]
    curriculum = CURRICULA[name]()
    curriculum._config_cls = dict  # some config classes would raise on a level before it is repaired
    context = DefaultCurriculumContext(RangeAttributeMode.UPPER_BOUND)
    bands = []
    for level in range(max(len(attribute.levels) for attribute in curriculum.attributes.values())):
        curriculum.set_global_level(level)
        band = to_json(curriculum.generate_configuration(context=context))
        bands.append(band | REPAIRS[name](band) if name in REPAIRS else band)
    return bands


def _overlay(name: str, band: Config, config: Config) -> Config:
    """Where one of the user's bounds crosses the level's other bound, that one gives way."""
    level = band | config
    values = to_json(config_class(name)()) | level
    for low, high in bound_pairs(values):
        if values[low] > values[high] and (low in config) != (high in config):
            level[low] = level[high] = values[low if low in config else high]
    return to_json(typed(name, level))
