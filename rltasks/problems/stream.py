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

from rltasks.curriculum import Arm, Curriculum, Group, build_curriculum, parse_curriculum
from rltasks.errors import ConfigError
from rltasks.problems.entries import Entry
from rltasks.problems.sampler import Sample, Sampler, allocate
from rltasks.settings import Settings
from rltasks.task import Problem, stable_hash
from rltasks.utils.files import replacing
from rltasks.utils.redacting import without_secrets

STATE_FILE = "curriculum.json"
STATE_FORMAT = 1


def group_of(sample: Sample, scores: Sequence[float]) -> Group:
    problem = sample.problem
    answer = None if problem.answer is None else stable_hash(problem.answer) >> 32
    question = stable_hash(problem.variant) >> 32
    return Group(problem.task, problem.level, scores, question, answer, sample.position, problem.question)


class Stream:
    def __init__(self, sampler: Sampler, entries: Sequence[Entry], settings: Settings) -> None:
        self.sampler, self.entries, self.settings = sampler, entries, settings
        self.curriculum = self._new_curriculum()
        self.draws = 0
        self.observed = -1  # the last batch whose results are in
        self.batches: dict[int, list[Sample]] = {}  # by number: drawn, and perhaps needed again after a resume

    def _new_curriculum(self) -> Curriculum:
        return build_curriculum(self.settings.curriculum, [entry.weighted for entry in self.entries])

    @property
    def identity(self) -> dict[str, str]:
        """What a resumed run must share with the saved one."""
        name, options = parse_curriculum(self.settings.curriculum)
        identity = {
            f"task {entry.label}": _describe({"weight": entry.weight, "range": entry.levels, **entry.options})
            for entry in self.entries
        }
        identity |= {"curriculum": _describe({"name": name, **options}), "seed": str(self.settings.seed)}
        if self.settings.replay:  # it decides at which steps a batch is drawn
            identity["replay"] = str(self.settings.replay)
        return identity

    def batch(self, number: int, step: int, count: int) -> list[Sample]:
        """Return the problems of a generation batch. A run that resumes midway through one gets the same again."""
        if len(self.batches.get(number, ())) != count:
            self.batches[number] = self.draw(count, step)
        return self.batches[number]

    def draw(self, count: int, step: int) -> list[Sample]:
        samples: list[Sample] = []
        while len(samples) < count:
            self.draws += 1
            weights = self._weights(step)
            arms = allocate(weights, count - len(samples), random.Random(stable_hash(self.sampler.seed, self.draws)))
            while arms:  # a row that is passed over is replaced from the same arm, which so keeps its share
                drawn, arms = zip(arms, self.sampler.draw(arms), strict=True), []
                for arm, sample in drawn:
                    if sample and sample.position is not None and self.curriculum.passes_over(group_of(sample, ())):
                        arms.append(arm)
                    elif sample:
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
        """Take the results of batch `number`, unless a resumed run is playing it a second time."""
        if number != self.observed:
            self.curriculum.update(groups)
        self.observed = number
        self.batches = {key: samples for key, samples in self.batches.items() if key >= number}

    def metrics(self, groups: Sequence[Group]) -> dict[str, float]:
        """The metrics to log for one batch."""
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
            "ladders": [entry.label for entry in self.entries if entry.climbs],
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
        self._keep_single_levels(state)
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

    def _keep_single_levels(self, state: Mapping[str, Any]) -> None:
        """Version 0.1.0 gave a generated task with a `config` only one level. A run that began so goes on so."""
        for entry in self.entries:
            saved = json.loads(state["identity"].get(f"task {entry.label}", "{}"))
            single = saved.get("config") and saved["range"] == [0] and entry.label not in state.get("ladders", ())
            if single and entry.climbs:
                entry.leave_ladder()
        self.curriculum = self._new_curriculum()


def _describe(options: Mapping[str, Any]) -> str:
    """Options as text that is the same in every process: a function or an object goes by its name."""
    return json.dumps(
        without_secrets(options),
        sort_keys=True,
        default=lambda value: getattr(
            value, "__name__", type(value).__name__ if " at 0x" in str(value) else str(value)
        ),
    )
