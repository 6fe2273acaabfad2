"""Spend rollouts where the model is learning.

A level's worth is the signal that its groups are expected to carry, less the part that teaches nothing general:
signal from questions already seen, and from lucky guesses. Estimates start from the level below and fade with age, so
a level that was mastered or hopeless comes up again, and one above a hopeless level is left alone.
"""

from collections.abc import Sequence

from rltasks.curriculum.base import Arm, Curriculum, Group, WeightedTask
from rltasks.curriculum.rows import RowChooser

EXPLORATION = 0.05  # of the draws, by the user's weights alone
TASK_FOCUS = 1.5  # a task's share grows as this power of its best level's worth,
LEVEL_FOCUS = 3  # and a level's share of its task as this power of its own
MEMORY = 0.85  # what is left of a level's evidence after each of its own groups
HALF_LIFE = 40  # of unrefreshed evidence, in groups per level in the mix
TAUGHT_HALF_LIFE = 6  # of the evidence that a level is hard, in its task's groups of full signal
PRIOR_GROUPS = 1  # the weight of the guess that comes from the level below
FIRST_GUESS = 0.6  # the signal expected of a task's lowest level, and the most that is expected of any
LEAST_FRESH = 0.15  # of its signal that a level keeps when all its questions are repeats,
LEAST_EARNED = 0.4  # and at first when its results look like guesses
GUESSING_PATIENCE = 30  # groups after which a level that still looks guessed keeps half of that
GUESSING_MEMORY = 0.99  # telling luck from skill takes far more groups than following the signal
QUESTIONS_KEPT = 512
ANSWERS_KEPT = 16
LONGEST_REST = 7  # epochs that a row without signal sits out

_SUMS = ("groups", "strength", "accuracy", "repeats")
_NO_GUESSES = (0, 0.0, 0.0, 0.0)  # all groups; and fading sums of groups, accuracy, and the chance of a guess


class Adaptive(Curriculum):
    def __init__(self, tasks: Sequence[WeightedTask]) -> None:
        super().__init__(tasks)
        self.half_life = HALF_LIFE * sum(len(task.levels) for task in tasks)
        self.state = {
            "groups": 0,
            "taught": {task.label: 0.0 for task in tasks},  # the signal that each task has had
            "levels": {
                task.label: {
                    str(level): {
                        **dict.fromkeys(_SUMS, 0.0),
                        "seen_at": 0,
                        "taught_at": 0,
                        "questions": [],
                        "answers": [],
                    }
                    for level in task.levels
                }
                for task in tasks
            },
            "rests": {task.label: {} for task in tasks if task.finite},  # by row: [last rest, epochs left of it]
        }

    def weights(self, step: int) -> dict[Arm, float]:
        """A task's share follows its best level, so that a long ladder isn't diluted by its useless rungs."""
        focused, even = {}, {}
        for task in self.tasks:
            worths = self._worths(task)
            total = sum(worth**LEVEL_FOCUS for worth in worths) or 1
            for level, worth in zip(task.levels, worths, strict=True):
                focused[Arm(task.label, level)] = task.weight * max(worths) ** TASK_FOCUS * worth**LEVEL_FOCUS / total
                even[Arm(task.label, level)] = task.weight / len(worths)
        focused_total, even_total = sum(focused.values()) or 1, sum(even.values())
        return {
            arm: (1 - EXPLORATION) * focused[arm] / focused_total + EXPLORATION * even[arm] / even_total for arm in even
        }

    def _worths(self, task: WeightedTask) -> list[float]:
        worths, guess = [], FIRST_GUESS
        for record in self.state["levels"][task.label].values():
            fade = self._fade(task.label, record)
            groups = record["groups"] * fade + PRIOR_GROUPS
            signal = (record["strength"] * fade + guess * PRIOR_GROUPS) / groups
            accuracy = (record["accuracy"] * fade + guess / 2 * PRIOR_GROUPS) / groups
            fresh = 1 - record["repeats"] / (record["groups"] + PRIOR_GROUPS)
            worths.append(signal * max(LEAST_FRESH, fresh) * _earned(record, guess / 2))
            guess = min(FIRST_GUESS, 0.8 * accuracy)
        return worths

    def _fade(self, task: str, record: dict) -> float:
        """What is left of a level's evidence. That a level is hard also goes stale as its task is taught."""
        age = (self.state["groups"] - record["seen_at"]) / self.half_life
        if record["accuracy"] < record["groups"] / 2:
            age += (self.state["taught"][task] - record["taught_at"]) / TAUGHT_HALF_LIFE
        return 0.5**age

    def update(self, groups: Sequence[Group]) -> None:
        for group in groups:
            self.state["groups"] += 1
            record = self.state["levels"][group.task][str(group.level)]
            questions, answers = record["questions"], record["answers"]
            collisions = answers.count(group.answer) / len(answers) if answers and group.answer is not None else 0
            latest = (1, group.strength, group.accuracy, group.question in questions)
            total, *sums = record.get("guesses", _NO_GUESSES)
            added = zip(sums, (1, group.accuracy, collisions), strict=True)
            record["guesses"] = [total + 1, *(GUESSING_MEMORY * old + new for old, new in added)]
            kept = MEMORY * self._fade(group.task, record)
            for name, value in zip(_SUMS, latest, strict=True):
                record[name] = record[name] * kept + value
            self.state["taught"][group.task] += group.strength
            record["seen_at"], record["taught_at"] = self.state["groups"], self.state["taught"][group.task]
            record["questions"] = [*questions, group.question][-QUESTIONS_KEPT:]
            record["answers"] = [*answers, group.answer][-ANSWERS_KEPT:]
            if group.row is not None:
                self._chooser(group.task).learn(group.text, group.level, group.accuracy)
                rests = self.state["rests"][group.task]
                last, _ = rests.pop(str(group.row), (0, 0))
                if not group.has_signal:
                    rests[str(group.row)] = [min(2 * last + 1, LONGEST_REST)] * 2

    def passes_over(self, row: Group) -> bool:
        if (rest := self.state["rests"][row.task].get(str(row.row))) and rest[1]:
            rest[1] -= 1
            return True
        common = row.answer is not None and row.answer in self.state["levels"][row.task][str(row.level)]["answers"]
        return not self._chooser(row.task).takes(row.text, row.level, guessable=common)

    def _chooser(self, task: str) -> RowChooser:
        return RowChooser(self.state.setdefault("choosers", {}).setdefault(task, {}))


def _earned(record: dict, expected_accuracy: float) -> float:
    """The share of a level's signal that comes from skill. Accuracy at the rate of a guess may be luck alone.

    Accuracy below that rate counts as skill to be gained, since the model has yet to learn to answer at all.
    """
    total, groups, right, lucky = record.get("guesses", _NO_GUESSES)
    accuracy = (right + expected_accuracy * PRIOR_GROUPS) / (groups + PRIOR_GROUPS)
    chance = lucky / (groups + PRIOR_GROUPS)
    earned = min(1, abs(accuracy - chance) / max(max(accuracy, chance) * (1 - chance), 1e-9))
    return max(earned, LEAST_EARNED * GUESSING_PATIENCE / (GUESSING_PATIENCE + total))
