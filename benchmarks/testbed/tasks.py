"""The test bed's three families of tasks. A question is a task's letter, some digits and `=`.

Each family has tasks that can be learned, one of them with a noisy reward. It also has what real recipes often hold: a
task that can only be guessed, a tiny one and a hopeless one.
"""

import json
import random
from functools import partial
from itertools import accumulate, pairwise

import rltasks
from rltasks.task import split_of, stable_hash

NOISE = 0.1  # the share of a noisy task's verdicts that are flipped in training
DATASET_ROWS = 6000


def spell(digits):
    return "".join(str(digit % 10) for digit in digits)


def in_steps(letters, digits):
    """Apply three tasks in turn, and write each result. Only the last, after `>`, is graded."""
    steps = []
    for letter in letters:
        steps.append(SOLUTIONS[letter](digits))
        digits = list(map(int, steps[-1]))
    return "{},{}>{}".format(*steps)


SOLUTIONS = {
    "r": lambda digits: spell(reversed(digits)),
    "s": lambda digits: spell(sorted(digits)),
    "c": lambda digits: spell(accumulate(digits)),
    "n": lambda digits: spell(digit + 1 for digit in digits),
    "d": lambda digits: spell(b - a for a, b in pairwise([0, *digits])),
    "m": lambda digits: spell(9 - digit for digit in reversed(digits)),
    "o": lambda digits: spell(sorted(digits, reverse=True)),
    "a": partial(in_steps, "rnr"),
    "b": partial(in_steps, "nms"),
    "e": partial(in_steps, "ncr"),
    "g": lambda digits: str(stable_hash(digits) % 2),  # guessable
    "t": lambda digits: spell([digits[1], digits[0] + digits[1]]),  # tiny
    "h": lambda digits: str(stable_hash(digits))[-8:],  # hopeless
}


def final_answer(reply):
    return reply.rpartition(">")[2]


def example(rng, letter, length):
    """A question, and the whole reply that solves it."""
    digits = [rng.randrange(10) for _ in range({"t": 2, "g": 6, "h": 6}.get(letter, length))]
    return f"{letter}{spell(digits)}=", SOLUTIONS[letter](digits)


class Digits(rltasks.Task):
    """Level k has 4 + k digits."""

    global_random = False

    def __init__(self, letter, levels=1, noisy=False):
        self.letter, self.levels, self.noisy = letter, levels, noisy

    def generate(self, rng, level):
        question, reply = example(rng, self.letter, 4 + level)
        return rltasks.Problem(question, final_answer(reply))

    def score(self, answer, problem):
        flipped = self.noisy and stable_hash(problem.question, answer) / 2**64 < NOISE
        return float((answer == problem.answer) != (flipped and split_of(problem.question) == "train"))

    quick_score = score


def dataset_file(folder, letters, levels):
    """Rows of mixed difficulty with no level column, as in GSM8K. One training reference in ten is wrong."""
    rng, path = random.Random(0), folder / "rows.jsonl"
    rows = dict(example(rng, rng.choice(letters), 4 + rng.randrange(levels)) for _ in range(DATASET_ROWS))
    for question in [question for question in rows if split_of(question) == "train"]:
        if rng.random() < NOISE:
            at = rng.randrange(len(answer := rows[question]))
            rows[question] = answer[:at] + spell([int(answer[at]) + 1]) + answer[at + 1 :]
    path.write_text("".join(json.dumps({"question": key, "answer": value}) + "\n" for key, value in rows.items()))
    return path


# The letters of each family's learnable tasks, of which the last is noisy; their levels; and the longest reply.
FAMILIES = {"digits": ("rscn", 16, 22), "dataset": ("dmo", 16, 22), "steps": ("abe", 12, 50)}


def environment(family, folder, **settings):
    letters, levels, _ = FAMILIES[family]
    if family == "dataset":
        rows = f"hf:{dataset_file(folder, letters, levels)}"
        tasks = [{"name": rows, "label": "rows", "scoring": "exact", "weight": 2 * len(letters)}]
    else:
        tasks = [{"name": Digits(one, levels, one == letters[-1]), "label": one, "weight": 2} for one in letters]
    tasks += [{"name": Digits(name[0]), "label": name} for name in ("guessable", "tiny", "hopeless")]
    return rltasks.mix(tasks, instruction="", extractor=final_answer, rewards=["correctness"], **settings)
