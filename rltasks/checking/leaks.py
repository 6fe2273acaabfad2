"""Finding held-out problems that have a twin: a training problem that is the same problem in other words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rltasks.checking.report import LevelReport
from rltasks.scoring.lazy.parts import bare
from rltasks.task import Problem

WARNING_SHARE, FAULT_SHARE, NEARLY_ALL = 0.05, 0.2, 0.9  # of the held-out problems
FEWEST = 4  # fewer twins of one kind than this may be chance
FEW_ANSWERS = 24  # with this few distinct answers, or words in them, the answers may be labels or moves
LONG = 24  # an answer of this many characters is unlikely to recur by chance
WORDING_SHARE = 0.15  # anything that this share of problems have in common is the task's wording, or a label
AGREEMENT = 0.8  # a feature determines the answer if problems that share it have the same answer this often

_TOKEN = re.compile(r"[^\W\d]+|\d+(?:\.\d+)?|[-+*/^<>=]")
_WORD = re.compile(r"[^\W\d_]{2,}")


class Kind(NamedTuple):
    """A kind of twin."""

    shared: str
    certain: bool  # False if some tasks can't avoid such twins, as with sums of small numbers


SENTENCE = Kind("the same sentence as its answer", True)
NUMBERS = Kind("the same answer and numbers, in other words", True)
WORDS = Kind("the same answer and the same rare words", True)
ORDER = Kind("the same answer and numbers, in another order", False)
UNCOMMON = Kind("the same uncommon answer", False)


class Leak(NamedTuple):
    """The held-out problems that have a twin of one kind in training."""

    kind: Kind
    twins: int
    held_out: int
    example: tuple[Problem, Problem]  # a held-out problem and its twin

    @property
    def share(self) -> float:
        return self.twins / self.held_out

    @property
    def is_fault(self) -> bool:
        if self.kind.certain:
            return self.share >= FAULT_SHARE
        return self.kind == ORDER and self.share >= NEARLY_ALL and self.twins >= 100


def check_leaks(report: LevelReport, train: Sequence[Problem], test: Sequence[Problem], stored: bool) -> None:
    if not (train and test):
        return
    leaks = find_leaks(train, test)
    report.recurring = sum((leak.share for leak in leaks), 0.0)
    if worst := max(leaks, key=lambda leak: (leak.is_fault, leak.twins), default=None):
        held_out, twin = worst.example
        text = (
            f"{worst.twins} of {worst.held_out} held-out problems recur in training with {worst.kind.shared}: "
            f"{held_out.question!r:.80} and {twin.question!r:.80} both have the answer {twin.answer!r:.60}. "
            + ("Remove those rows from training." if stored else "Give such problems the same `key`.")
        )
        if worst.share >= (WARNING_SHARE if worst.kind.certain else FAULT_SHARE):
            (report.faults if worst.is_fault else report.warnings).append(text)


def find_leaks(train: Sequence[Problem], test: Sequence[Problem]) -> list[Leak]:
    """Return a `Leak` for each kind of twin in the sample.

    Twins have the same answer, and not by coincidence. Either the answer is rare, or the questions share a feature,
    such as their numbers, that determines the answer in this task.
    """
    train, test = ([*{one.variant: one for one in split if one.answer}.values()] for split in (train, test))
    problems = [*train, *test]
    answers = [bare(str(problem.answer)) for problem in problems]
    groups: dict[Kind, dict[object, list[int]]] = {kind: {} for kind in (SENTENCE, NUMBERS, WORDS, ORDER, UNCOMMON)}
    for at, features in enumerate(_features(problems, answers)):
        for kind, feature in features.items():
            groups[kind].setdefault(feature, []).append(at)
    leaks, most = [], max(2, WORDING_SHARE * len(problems))
    explained: set[int] = set()
    for kind, by_feature in groups.items():
        alike = [group for group in by_feature.values() if len(group) <= most]
        agreeing = [answers[one] == answers[other] for group in alike for one, other in pairwise(group)]
        if sum(agreeing) < AGREEMENT * len(agreeing):
            continue
        pairs = {
            at: twin
            for group in alike
            for twin in {answers[at]: at for at in group if at < len(train)}.values()
            for at in group
            if at >= len(train) and at not in explained and answers[at] == answers[twin]
        }
        if len(pairs) >= FEWEST:
            held_out, twin = next(iter(pairs.items()))
            leaks.append(Leak(kind, len(pairs), len(test), (problems[held_out], problems[twin])))
            explained |= set(pairs)
    return leaks


def _is_sentence(answer: str) -> bool:
    return len(set(_WORD.findall(answer))) >= 4 and not re.search(r"[\d()\[\]]", answer)


def _features(problems: Sequence[Problem], answers: Sequence[str]) -> Iterator[dict[Kind, object]]:
    """For each problem, what a twin of each kind would share with it."""
    texts = Counter(problem.question for problem in problems)
    tokens = {text: _TOKEN.findall(text.casefold()) for text in texts}
    counts = Counter(token for own in tokens.values() for token in set(own))
    rare = {token for token, count in counts.items() if count < WORDING_SHARE * len(texts) and token.isalpha()}
    wordy = len({word for answer in set(answers) for word in _WORD.findall(answer)}) > FEW_ANSWERS
    varied = len(set(answers)) > FEW_ANSWERS
    for problem, answer in zip(problems, answers, strict=True):
        own = tokens[problem.question]
        operands = tuple(token for token in own if not token.isalpha())
        features: dict[Kind, object] = {}
        if texts[problem.question] == 1:  # shared text, like a game's opening, doesn't identify a problem
            if wordy and _is_sentence(str(problem.answer)) and answer not in bare(problem.question):
                features[SENTENCE] = answer
            if numeric := any(token[0].isdigit() for token in operands):
                features[NUMBERS] = operands
            if words := frozenset(rare.intersection(own)):
                features[WORDS] = operands, words
            if problem.key is None:  # else its author has said what counts as the same problem
                if numeric:
                    features[ORDER] = tuple(sorted(operands))
                if (wordy and answer.isalpha() and answer not in own) or (varied and len(answer) >= LONG):
                    features[UNCOMMON] = answer
        yield features
