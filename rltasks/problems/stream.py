"""A run's training problems: a curriculum picks the tasks and levels, and a sampler gives the problems.

The state of both is saved in each checkpoint, as one JSON file.
"""

import json
import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rltasks.curriculum import Arm, Curriculum, Group
from rltasks.errors import ConfigError
from rltasks.problems.sampler import Sample, Sampler, allocate
from rltasks.task import Problem, stable_hash
from rltasks.utils.files import replacing
from rltasks.utils.redacting import without_secrets

STATE_FILE = "curriculum.json"
STATE_FORMAT = 1


def group_of(sample: Sample, scores: Sequence[float]) -> Group:
    problem = sample.problem
    answer = None if problem.answer is None else stable_hash(problem.answer) >> 32
    return Group(problem.task, problem.level, scores, stable_hash(problem.variant) >> 32, answer, sample.position)


class Stream:
    def __init__(self, sampler: Sampler, curriculum: Curriculum, identity: Mapping[str, Any]) -> None:
        self.sampler = sampler
        self.curriculum = curriculum
        self.identity = identity  # what a resumed run must share with the saved one
        self.draws = 0
        self.observed = -1  # the last batch whose results are in
        self.batches: dict[int, list[Sample]] = {}  # by number: drawn, and perhaps needed again after a resume

    def draw(self, count: int, step: int) -> list[Sample]:
        samples: list[Sample] = []
        while len(samples) < count:
            self.draws += 1
            weights = self._weights(step)
            arms = allocate(weights, count - len(samples), random.Random(stable_hash(self.sampler.seed, self.draws)))
            for sample in filter(None, self.sampler.draw(arms)):
                if sample.position is None or not self.curriculum.passes_over(sample.problem.task, sample.position):
                    samples.append(sample)
        total = sum(weights.values())
        likely = {arm: share for arm, weight in weights.items() if (share := count * weight / total) > 0.02}
        cursors = self.sampler.cursors  # twice this batch is prefetched, since the curriculum may shift its weights
        self.sampler.prefetch((arm, cursors[arm] + at) for arm in likely for at in range(math.ceil(2 * likely[arm])))
        return samples

    def _weights(self, step: int) -> dict[Arm, float]:
        """The curriculum's weights. That of a level with no problems goes to the nearest level that has some."""
        weights: dict[Arm, float] = defaultdict(float)
        for arm, weight in self.curriculum.weights(step).items():
            if arm in self.sampler.exhausted:
                others = {
                    Arm(arm.task, level) for level in self.sampler.entries[arm.task].levels
                } - self.sampler.exhausted
                arm = min(others, key=lambda other, at=arm.level: (abs(other.level - at), other.level))  # type: ignore[misc]
            weights[arm] += weight
        return weights

    def observe(self, number: int, groups: Sequence[Group]) -> None:
        """Take the results of batch `number`."""
        self.curriculum.update(groups)
        self.observed = number
        self.batches = {key: samples for key, samples in self.batches.items() if key >= number}

    def metrics(self, groups: Sequence[Group]) -> dict[str, float]:
        """The metrics to log for one batch. Groups that were sampled and not trained on count too."""
        levels = defaultdict(list)
        for group in groups:
            levels[group.task].append(group.level)
        return {
            "groups_with_signal": fmean(group.has_signal for group in groups),
            **{f"share/{task.label}": len(levels[task.label]) / len(groups) for task in self.curriculum.tasks},
            **{f"level/{task}": fmean(drawn) for task, drawn in levels.items() if drawn},
            **{f"skipped/{cause}": count for cause, count in self.sampler.skipped.items()},
        }

    def save(self, folder: Path) -> None:
        state = {
            "format": STATE_FORMAT,
            "identity": self.identity,
            "curriculum": self.curriculum.state,
            "draws": self.draws,
            "observed": self.observed,
            **self.sampler.state,
            "batches": {
                number: [[sample.problem.dumps(), sample.prompt, sample.position] for sample in samples]
                for number, samples in self.batches.items()
            },
        }
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / STATE_FILE) as draft:
            draft.write_text(json.dumps(state))

    def load(self, folder: Path) -> None:
        try:
            state = json.loads((folder / STATE_FILE).read_text())
        except (OSError, ValueError) as error:
            raise ConfigError(f"Can't resume from {folder}: its {STATE_FILE} is unreadable ({error}).") from error
        if state.get("format") != STATE_FORMAT:
            raise ConfigError(f"{folder / STATE_FILE} has format {state.get('format')}, from a newer rltasks.")
        saved, now = (
            {key: json.dumps(without_secrets(json.loads(text)), sort_keys=True) for key, text in identity.items()}
            for identity in (state["identity"], self.identity)
        )
        if changes := [
            f"  {key}: {saved.get(key, 'absent')} in the checkpoint, {now.get(key, 'absent')} now"
            for key in {**saved, **now}
            if saved.get(key) != now.get(key)
        ]:
            raise ConfigError("\n".join([f"Can't resume from {folder}: its tasks or curriculum differ.", *changes]))
        self.curriculum.state = state["curriculum"]
        self.draws, self.observed = state["draws"], state["observed"]
        self.sampler.state = state
        self.batches = {
            int(number): [Sample(Problem.loads(problem), prompt, index) for problem, prompt, index in samples]
            for number, samples in state["batches"].items()
        }
