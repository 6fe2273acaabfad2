"""Config overrides for sampled items. Items that a server requests by index use upstream's config unchanged.

They are needed because upstream ignores some config keys, and some of its defaults nearly always give the same answer.
"""

import math
import random
from datetime import datetime, time
from typing import Any

from rltasks.sources.gym.configs import Config, config_class
from rltasks.sources.gym.remade import REMADE, REMAKE

LEAST_HOLES = 4  # in modulo_grid, where a single hole could be guessed half the time


def config_overrides(name: str, config: Config, rng: random.Random) -> Config:
    """Return the config values that make ignored keys take effect, and that replace one-sided defaults."""

    def value(key: str) -> Any:
        return config.get(key, getattr(config_class(name), key))

    if name == "game_of_life" and "filled_cells_weights" in config and "filled_cells" not in config:
        return {"filled_cells": int(value("filled_cells_weights") * value("grid_size_x") * value("grid_size_y"))}
    if name == "knight_swap":
        pieces = rng.randint(value("min_pieces"), value("max_pieces"))
        return {"min_pieces": pieces, "impossible_ratio": config.get("impossible_ratio", 0.02)}
    if name == "pool_matrix":  # `min_rows` bounds the columns too
        return {"min_rows": min(value("min_rows"), value("min_cols"))}
    if name == "rotten_oranges" and "p_oranges" not in config:  # or a large grid always has an orange that is cut off
        rotten = {} if "p_rotten" in config else {"p_rotten": rng.choice((0.01, 0.02, 0.04, 0.07, 0.1, 0.2))}
        return {"p_oranges": round(1 - 0.27 * value("max_n") ** -0.4, 2), **rotten}
    if name == "n_queens":  # any solution fits an empty board
        return {"max_remove": max(value("min_remove"), min(value("max_remove"), value("n") - 2))}
    if name == "modulo_grid":
        return {REMAKE: True, "max_holes": config.get("max_holes", LEAST_HOLES)}
    return {REMAKE: True} if name in REMADE else {}


def within_bounds(name: str, config: Config, metadata: dict[str, Any]) -> bool:
    """Whether an item respects the bounds that `config` sets and that upstream ignores."""
    if name == "pool_matrix":
        return all(metadata[side] >= config.get(f"min_{side}", 0) for side in ("rows", "cols"))
    if name == "number_sequence":
        least, most = config.get("min_value", -math.inf), config.get("max_value", math.inf)
        return all(least <= term <= most for term in metadata["sequence"])
    if name == "time_intervals" and metadata["task_type"] != "date":
        first, last = (time.fromisoformat(config.get(f"{end}_time", str(getattr(time, end)))) for end in ("min", "max"))
        return all(first <= datetime.fromisoformat(metadata[key]).time() <= last for key in ("start_time", "end_time"))
    return True
