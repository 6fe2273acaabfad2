"""Turning upstream's curricula into levels, each a narrow range of difficulty. Runs in the workers."""

from collections.abc import Callable

from rltasks.errors import ConfigError
from rltasks.sources.gym.configs import Config, bound_pairs, build, config_class, to_json, typed
from rltasks.sources.gym.overrides import LEAST_HOLES

# Changes to each of a task's levels, where upstream's are invalid or give no usable item.
REPAIRS: dict[str, Callable[[Config], Config]] = {
    "caesar_cipher": lambda level: {
        "min_rotation": min(level["min_rotation"], 15),
        "max_rotation": min(level["max_rotation"], 25),
    },
    "game_of_life": lambda level: {
        "filled_cells": int(level["filled_cells_weights"] * level["grid_size_x"] * level["grid_size_y"])
    },
    "jugs": lambda level: {"num_jugs": 3},
    "letter_jumble": lambda level: {"min_word_len": min(level["min_word_len"], 5)},
    "modulo_grid": lambda level: {"max_target": max(level["max_target"], 1)},
    "number_format": lambda level: {"max_delta": max(level["max_delta"], 0.001)},
    "number_sequence": lambda level: {"min_value": -1000, "max_value": 1000},  # upstream's real bounds, at every level
    "propositional_logic": lambda level: {key: max(level[key], 2) for key in ("min_complexity", "max_complexity")},
    "puzzle24": lambda level: {"min_value": 1},
    "rubiks_cube": lambda level: {"cube_size": min(level["cube_size"], 6)},
    # A convex polygon's exterior angles add up to 360 degrees.
    "simple_geometry": lambda level: {
        "min_angle": max(10, 180 - 1200 // max(level["min_sides"] + level["max_sides"], 1)),
        "max_angle": 179,
    },
    "sokoban": lambda level: {"min_boxes": level["min_w"] // 2 - 1, "max_boxes": level["min_w"] // 2},
}

# Changes where a level has too few different answers to balance, or to hold some out. They never merge two levels.
WIDENED: dict[str, Callable[[Config], Config]] = {
    "coin_flip": lambda level: {"max_trials": level["min_trials"] + 4},
    "family_relationships": lambda level: {"max_family_size": level["min_family_size"] + 3},
    "largest_island": lambda level: {"min_island_size": level["min_island_size"] // 2},
    "modulo_grid": lambda level: _at_least(level, max_divisor=10, max_target=5, max_holes=LEAST_HOLES),
    "n_queens": lambda level: _at_least(level, n=7),
    "propositional_logic": lambda level: _at_least(level, min_vars=3, max_vars=3),
    "syllogism": lambda level: {"allow_some": level["allow_some"] or not level["allow_no"]},
    "tower_of_hanoi": lambda level: _at_least(level, max_disks=4) | {"min_disks": max(level["min_disks"] - 1, 1)},
}

# How many levels are kept, where the rest take seconds an item, have no items, or are no harder.
KEPT = {"countdown": 2, "self_reference": 1, "sokoban": 10, "spell_backward": 4, "zebra_puzzles": 5}

# Upstream's levels ask for more knights than its boards can swap.
_KNIGHT_SWAP = [
    {"min_nodes": nodes, "max_nodes": nodes + 2, "min_pieces": pieces, "max_pieces": pieces, "min_steps": steps}
    for nodes, pieces, steps in ((7, 1, 2), (7, 2, 4), (10, 2, 10))
]


def ladder_of(name: str, config: Config) -> list[Config]:
    """The config of each distinct level, easiest first."""
    config = to_json(typed(name, config))
    levels: list[Config] = []
    for band in _bands(name)[: KEPT.get(name)]:
        if name in REPAIRS:
            band = band | REPAIRS[name](_overlay(name, band, config))
        if (level := _overlay(name, band, config)) not in levels:
            levels.append(level)
    return [_overlay(name, level | WIDENED[name](level), config) for level in levels] if name in WIDENED else levels


def _at_least(level: Config, **least: int) -> Config:
    return {key: max(level[key], value) for key, value in least.items()}


def _bands(name: str) -> list[Config]:
    from reasoning_gym.coaching.base_curriculum import DefaultCurriculumContext, RangeAttributeMode
    from reasoning_gym.factory import CURRICULA

    if name == "knight_swap":
        return _KNIGHT_SWAP
    if name not in CURRICULA:
        return [{}]
    curriculum = CURRICULA[name]()
    curriculum._config_cls = dict  # some config classes would raise on a level before it is repaired
    context = DefaultCurriculumContext(RangeAttributeMode.UPPER_BOUND)
    bands = []
    for level in range(max(len(attribute.levels) for attribute in curriculum.attributes.values())):
        curriculum.set_global_level(level)
        bands.append(to_json(curriculum.generate_configuration(context=context)))
    return bands


def _overlay(name: str, band: Config, config: Config) -> Config:
    """Apply the user's `config` to a level.

    If a user's bound crosses the level's opposite bound, the level's bound moves to the user's. In a task that refuses
    equal bounds, it goes back to upstream's default instead.
    """
    defaults = to_json(config_class(name)())
    values = defaults | band | config
    crossed = {
        (high if low in config else low): values[low if low in config else high]
        for low, high in bound_pairs(values)
        if values[low] >= values[high] and (low in config) != (high in config)
    }
    level = band | config | crossed
    try:
        build(name, level)
    except ConfigError:
        level |= {key: defaults[key] for key in crossed}
    return to_json(typed(name, level))
