"""Choosing the rows of a dataset that are likely to give signal, before any rollout is spent on them.

Most runs see a row about once, so its own history says little. A small logistic model therefore learns to predict a
row's accuracy from its words, the sizes of its numbers and its length. Rows come up in the epoch's order, and one is
passed over more often the nearer its prediction is to 0 or 1. If the text predicts nothing, nearly every row is taken.
"""

import math
import re
from collections.abc import Mapping
from typing import Any
from zlib import crc32

BUCKETS = 4096  # words are hashed into this many weights, which bounds the state
READ_CHARACTERS = 4000
LEARNING_RATE = 0.2
FOCUS = 2  # a row's chance grows as this power of its expected signal,
LEAST_CHANCE = 0.05  # and is never less than this
TRACKING = 0.03  # how far one row moves a running mean
_WORDS = re.compile(r"\d+|[^\W\d]+|\S")


class RowChooser:
    """A view of one dataset's part of a curriculum's state, which it changes in place."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.weights: dict[str, float] = state.setdefault("weights", {})
        self.levels: dict[str, dict[str, float]] = state.setdefault("levels", {})

    def learn(self, text: str, level: int, accuracy: float) -> None:
        features = _features(text, level)
        error = accuracy - self._predict(features)
        for name, value in features.items():
            self.weights[name] = self.weights.get(name, 0) + LEARNING_RATE * error * value

    def takes(self, text: str, level: int, guessable: bool) -> bool:
        """Whether to train on this row. Lucky guesses look like signal, so a `guessable` row is never preferred."""
        accuracy = self._predict(_features(text, level))
        worth = max(accuracy * (1 - accuracy), 1e-9)
        means = self.levels.setdefault(str(level), {"offered": worth, "taken": worth, "credit": 0})
        if guessable:
            worth = min(worth, means["offered"])
        means["offered"] += TRACKING * (worth - means["offered"])
        # Rows come in random order, so adding up their chances does the work of a random draw.
        means["credit"] += min(1, max(LEAST_CHANCE, (worth / means["taken"]) ** FOCUS))
        if means["credit"] < 1:
            return False
        means["credit"] -= 1
        means["taken"] += TRACKING * (worth - means["taken"])
        return True

    def _predict(self, features: Mapping[str, float]) -> float:
        return (1 + math.tanh(sum(self.weights.get(name, 0) * value for name, value in features.items()) / 2)) / 2


def _features(text: str, level: int) -> dict[str, float]:
    words = {"0" * len(word) if word.isdigit() else word for word in _WORDS.findall(text[:READ_CHARACTERS].lower())}
    buckets = sorted({crc32(word.encode(errors="replace")) % BUCKETS for word in words})
    length = 3 * math.log2(len(text) + 1)  # in thirds of a doubling; nearby lengths share what is learned
    near = range(int(length) - 2, int(length) + 4)
    return {
        f"level {level}": 1,
        **{f"length {at}": 0.7 * (1 - abs(at - length) / 3) for at in near},
        **{str(bucket): len(buckets) ** -0.5 for bucket in buckets},
    }
