"""Config keys that upstream accepts and then ignores. Drawn items honour them; numbered items stay upstream's."""

import math
import random
from datetime import datetime, time
from typing import Any

from rltasks.sources.gym.configs import Config, config_class


def stand_ins(name: str, config: Config, rng: random.Random) -> Config:
    """Values for the keys that upstream reads in place of the ignored ones."""

    def value(key: str) -> Any:
        return config.get(key, getattr(config_class(name), key))

    if name == "game_of_life" and "filled_cells_weights" in config and "filled_cells" not in config:
        return {"filled_cells": int(value("filled_cells_weights") * value("grid_size_x") * value("grid_size_y"))}
    if name == "knight_swap" and value("min_pieces") < value("max_pieces"):
        return {"min_pieces": rng.randint(value("min_pieces"), value("max_pieces"))}
    if name == "pool_matrix":  # `min_rows` bounds the columns too
        return {"min_rows": min(value("min_rows"), value("min_cols"))}
    return {}


def fits(name: str, config: Config, metadata: dict[str, Any]) -> bool:
    """Whether an item is within those of the ignored bounds that the config sets."""
    if name == "pool_matrix":
        return all(metadata[side] >= config.get(f"min_{side}", 0) for side in ("rows", "cols"))
    if name == "number_sequence":
        least, most = config.get("min_value", -math.inf), config.get("max_value", math.inf)
        return all(least <= term <= most for term in metadata["sequence"])
    if name == "time_intervals" and metadata["task_type"] != "date":
        first, last = (time.fromisoformat(config.get(f"{end}_time", str(getattr(time, end)))) for end in ("min", "max"))
        return all(first <= datetime.fromisoformat(metadata[key]).time() <= last for key in ("start_time", "end_time"))
    return True
