"""Lazy policies, which answer without solving: they give a constant, or copy a part of the question.

The built-in tasks are balanced against these policies, and `rltasks check` tries them on any task.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from rltasks.scoring.lazy.parts import FEW_SYMBOLS, KINDS, PROSE, WORD, bare, last_grid, value_of

MARGIN = 0.10  # how far above chance a lazy policy may score
TEMPLATE_SHARE = 0.05  # a line or word that is in this share of the questions belongs to the task's wording
CHOICE_SHARE = 0.8  # if this share of the answers are among the question's numbers or words, the task is a choice
STUDIED, STUDIED_CHARACTERS = 128, 300_000  # limits on the sample of questions that is analysed
ENDS = 1500  # numbers and words are looked for in this many characters at each end of a question

CONSTANT, FILLED = "constant", "filled grid"
COPIES = (*KINDS, FILLED)
WHOLE_GRID = "the whole grid with its commonest symbol"
_PLACES = {"first": 0, "second": 1, "second last": -2, "last": -1}
# These are not lazy in a task that asks to choose a part, where finding the largest may be the task itself.
_EXTREMES: dict[str, dict[str, Callable[[list[str]], str]]] = {
    "number": {
        "largest": lambda parts: max(dict.fromkeys(parts), key=value_of),
        "smallest": lambda parts: min(dict.fromkeys(parts), key=value_of),
    },
    "formula": {"longest": lambda parts: max(parts, key=len)},
}
_DISGUISES = {
    "in brackets": "({})",
    "plus 0": "{} + 0",
    "times 1": "1*({})",
    "negated twice": "¬¬({})",
}


class LazyPolicy(NamedTuple):
    kind: str  # CONSTANT, FILLED, or a kind of part
    which: str  # the constant, or which part
    disguise: str = ""

    def __str__(self) -> str:
        if self.kind == CONSTANT:
            return f"answering {self.which!r:.60}"
        if self.kind == FILLED:
            return f"filling {self.which}"
        return f"copying the {self.which} {self.kind} {self.disguise}".rstrip()


class LazyPolicies:
    """The lazy policies for a task, given a sample of its questions and their references."""

    def __init__(self, questions: Sequence[str], answers: Sequence[str | None]) -> None:
        self.references = Counter(bare(answer) for answer in answers if answer is not None)
        step = 1 + max(len(questions) // STUDIED, sum(map(len, questions)) // STUDIED_CHARACTERS)
        step = min(step, 1 + len(questions) // 16)
        questions, answers = questions[::step], answers[::step]
        often = max(3, TEMPLATE_SHARE * len(questions))
        lines = Counter(line for question in questions for line in set(question.splitlines()))
        self._wording = {line for line, count in lines.items() if count >= often and PROSE.search(line)}
        texts = list(map(self._own_text, questions))
        words = Counter(word for text in texts for word in set(WORD.findall(_ends(text).casefold())))
        common = {word for word, count in words.items() if count >= often}
        total = max(1, self.references.total())
        self._fillers = {
            word for word in common if self.references[word] / total < TEMPLATE_SHARE * words[word] / len(texts)
        }
        solved = [(text, bare(answer)) for text, answer in zip(texts, answers, strict=True) if answer is not None]
        self._choices = {kind: self._chance_among(kind, solved) for kind in ("number", "word", "quotation", "line")}
        if not self._choices["word"]:  # the "no" of "yes or no" in some of the questions is a constant, not a copy
            self._fillers = common
        self._filling = fmean([_chance_of_filling(*pair) for pair in solved] or [0])

    def chance(self, policy: LazyPolicy, answers: int | None = None) -> float:
        """Return the score of blind guessing among `answers` different answers, or among a question's options."""
        answers = len(self.references) if answers is None else answers
        guess = 1 / max(2, answers) if answers else 0.0
        if policy.kind == CONSTANT:
            return guess
        return max(guess, self._filling if policy.kind == FILLED else max(self._choices.values()))

    def copies(self, question: str, kinds: Collection[str] = COPIES) -> dict[LazyPolicy, str]:
        """Return the answer of each policy that copies one of these `kinds` of part from the question."""
        text = self._own_text(question)
        answers: dict[LazyPolicy, str] = {}
        for kind in kinds:
            if kind == FILLED:
                answers |= _fillings(text)
            elif parts := self._parts(kind, text):
                places = {which: at for which, at in _PLACES.items() if -len(parts) <= at < len(parts)}
                answers |= {LazyPolicy(kind, which): parts[at] for which, at in places.items()}
                if not self._choices.get(kind):
                    answers |= {LazyPolicy(kind, which): pick(parts) for which, pick in _EXTREMES.get(kind, {}).items()}
        return answers

    def disguised(self, question: str) -> dict[LazyPolicy, str]:
        """Return copies in an equivalent form, such as `(x) + 0`. Only the task's scorer can judge these."""
        copies = self.copies(question, ("formula", "text after a colon"))
        answers = {
            policy._replace(disguise=disguise): pattern.format(part)
            for policy, part in copies.items()
            if policy.which in ("longest", "first", "last")
            for disguise, pattern in _DISGUISES.items()
        }
        if len(formulas := self._parts("formula", self._own_text(question))) > 1:
            answers[LazyPolicy("formula", "first", "joined to the others")] = " ∧ ".join(map("({})".format, formulas))
        return answers

    def winners(self, question: str, answer: str, kinds: Collection[str] = COPIES) -> frozenset[LazyPolicy]:
        """Return the policies that are right on this problem: one constant, and any copies of these `kinds`."""
        answer = bare(answer)
        spelled_out = bool(kinds) and answer in bare(question)  # most references aren't, which saves the search
        kinds = [
            kind for kind in kinds if (_may_be_grid(answer) if kind == FILLED else spelled_out or _counts(kind, answer))
        ]
        copies = self.copies(question, kinds) if kinds else {}
        right = {text for text in set(copies.values()) if bare(text) == answer}
        return frozenset([LazyPolicy(CONSTANT, answer), *(policy for policy, text in copies.items() if text in right)])

    def _own_text(self, question: str) -> str:
        """Remove the lines that many of the task's questions share, such as rules and examples."""
        return "\n".join("" if line in self._wording else line for line in question.splitlines()).strip() or question

    def _parts(self, kind: str, text: str) -> list[str]:
        parts = KINDS[kind](_ends(text) if kind in ("number", "word") else text)
        return [word for word in parts if word.casefold() not in self._fillers] if kind == "word" else parts

    def _chance_among(self, kind: str, solved: Sequence[tuple[str, str]]) -> float:
        """Return the score of copying a random part, if the task is a choice among such parts, and else 0."""
        shares, misses = [], 0
        places: Counter[int] = Counter()
        for text, answer in solved:
            options = list(dict.fromkeys(map(bare, dict.fromkeys(self._parts(kind, text)))))
            if answer in options and len(options) > 1:
                shares.append(1 / len(options))
                places[options.index(answer)] += 1
            elif (misses := misses + 1) > (1 - CHOICE_SHARE) * len(solved):
                return 0.0
        if not shares:
            return 0.0
        # Parts in a place where the answer hardly ever is, such as the keys of a table, are no options.
        reached = accumulate(count for _, count in places.most_common())
        used = 1 + sum(count < 0.97 * len(shares) for count in reached)
        return max(sum(shares), len(shares) / max(2, used) if len(shares) >= 4 * used else 0) / len(solved)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * ENDS else f"{text[:ENDS]}\n{text[-ENDS:]}"


def _counts(kind: str, answer: str) -> bool:
    """Whether the answer could be one of the question's numbers in another spelling."""
    return kind == "number" and answer[-1:].isdigit() and " " not in answer


def _may_be_grid(answer: str) -> bool:
    return " " in answer or (len(answer) > 4 and len(set(answer)) < FEW_SYMBOLS and not answer.isdigit())


def _fillings(text: str) -> dict[LazyPolicy, str]:
    if not (grid := last_grid(text)):
        return {}
    answers = {LazyPolicy(FILLED, WHOLE_GRID): grid.covered(grid.symbols[0])}
    if grid.holes:
        answers[LazyPolicy(FILLED, "the holes with the commonest symbol")] = grid.filled(grid.symbols[0])
        answers[LazyPolicy(FILLED, "the holes with the rarest symbol")] = grid.filled(grid.symbols[-1])
    return answers


def _chance_of_filling(text: str, answer: str) -> float:
    grid = last_grid(text) if _may_be_grid(answer) else None
    return max(2, len(grid.symbols)) ** -grid.holes if grid and grid.holes else 0.0
