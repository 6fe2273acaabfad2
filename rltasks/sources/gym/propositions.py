"""propositional_logic, which asks which variables the premises force to be true or false.

Upstream asks for any conclusion, and so do the items that a server requests by index. For those, a conclusion must
follow from the premises and be more than a copy of them, with or without padding.

A proposition is a variable's name, or a tuple of an operator and its operands. Its truth table is an integer with one
bit for each assignment.
"""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import combinations, product
from random import Random
from typing import Any

from rltasks.scoring.expressions import MAX_DEPTH, Unreadable
from rltasks.sources.gym.rule import BrokenItem, GymItem, Rule, require
from rltasks.task import Problem

MAX_TOKENS = 4000
MAX_VARIABLES = 16

QUESTION = """\
These statements are all true. In them, ¬ is NOT, ∧ is AND, ∨ is OR, → is IMPLIES and ↔ is IFF.

{}

Which variables must be true, and which must be false? Name all of them, joined by ∧, with ¬ before each false one, as \
in A ∧ ¬B. Leave out any variable that could be either."""

_LOOSEST_FIRST = "↔→∨∧"
_OPERATORS: dict[str, Callable[..., int]] = {
    "¬": lambda a: ~a,
    "∧": lambda a, b: a & b,
    "∨": lambda a, b: a | b,
    "→": lambda a, b: ~a | b,
    "↔": lambda a, b: ~(a ^ b),
}
_SPELLINGS = {
    "↔": r"<->|<=>|⇔|\\leftrightarrow|\\iff|\bIFF\b",
    "→": r"->|=>|⇒|\\rightarrow|\\to|\\implies|\bIMPLIES\b",
    "∨": r"\||\\lor|\bOR\b",
    "∧": r"&|\\land|\bAND\b",
    "¬": r"~|\\neg|\\lnot|\bNOT\b",
}
_TOKEN = re.compile("|".join(f"({spellings})" for spellings in _SPELLINGS.values()) + r"|\S")

Proposition = Any


def parse(text: str) -> Proposition:
    tokens = [list(_SPELLINGS)[m.lastindex - 1] if m.lastindex else m[0] for m in _TOKEN.finditer(text)][::-1]

    def take(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def formula(loosest: int, depth: int) -> Proposition:
        if depth > MAX_DEPTH or not tokens:
            raise Unreadable
        if take("¬"):
            left: Proposition = ("¬", formula(len(_LOOSEST_FIRST), depth + 1))
        elif take("("):
            left = formula(0, depth + 1)
            if not take(")"):
                raise Unreadable
        else:
            left = tokens.pop()
        while tokens and (rank := _LOOSEST_FIRST.find(tokens[-1])) >= loosest:
            depth += 1
            left = (tokens.pop(), left, formula(rank + (rank != 1), depth))  # only → groups to the right
        return left

    if len(tokens) > MAX_TOKENS:
        raise Unreadable
    parsed = formula(0, 0)
    if tokens:
        raise Unreadable
    return parsed


def _conjuncts(formula: Proposition) -> Iterator[Proposition]:
    if formula[0] == "∧" and not isinstance(formula, str):
        for part in formula[1:]:
            yield from _conjuncts(part)
    else:
        yield formula


def _mentions(formula: Proposition) -> list[str]:
    return [formula] if isinstance(formula, str) else [name for part in formula[1:] for name in _mentions(part)]


class _Premises:
    def __init__(self, premises: list[str], variables: list[str]) -> None:
        self.true = (1 << (1 << len(variables))) - 1
        self.variables = {name: self.true // ((1 << (1 << at)) + 1) for at, name in enumerate(variables)}
        self.settled: dict[int, int] = {}
        self.formulas = list(map(parse, premises))
        self.tables: set[int] = set()
        self.tables = set(map(self.table, self.formulas))
        self.settled = {table ^ self.true: 0 for table in self.tables} | dict.fromkeys(self.tables, self.true)
        self.together = reduce(int.__and__, self.tables)

    def table(self, formula: Proposition) -> int:
        return self._tables(formula)[0]

    def _tables(self, formula: Proposition) -> tuple[int, int]:
        """Return the truth table, and the table with each reworded premise set to true and each denied one to false."""
        if isinstance(formula, str):
            if (table := self.variables.get(formula) or self.variables.get(formula.upper())) is None:
                raise Unreadable
            rest = table
        else:
            operands = zip(*map(self._tables, formula[1:]), strict=True)
            table, rest = (_OPERATORS[formula[0]](*tables) & self.true for tables in operands)
            rest = self.true if self._rewords_several(formula, table) else rest
        return table, self.settled.get(table, rest)

    def _rewords_several(self, formula: Proposition, table: int) -> bool:
        """Whether it is equivalent to several premises joined. One that names each variable once is exempt."""
        joined = reduce(int.__and__, (premise for premise in self.tables if not table & ~premise), self.true)
        return joined == table and len(set(names := _mentions(formula))) < len(names)

    def _is_scattershot(self, table: int) -> bool:
        """Whether it weakens one premise with 3 or more variables, one needless. That fits most problems."""
        cores = []  # for each variable that matters, what is left if the formula must hold for both of its values
        for at, column in enumerate(self.variables.values()):
            if (low := table & column) != (high := table >> (1 << at) & column):
                cores.append((low & high) | (low & high) << (1 << at))
        idle = len(cores) > 2 and any(not self.together & ~core for core in cores)
        return idle and self._follows_from_one(table)

    def _follows_from_one(self, table: int) -> bool:
        return any(not premise & ~table for premise in self.tables)

    def forced(self) -> dict[str, int]:
        """The truth table of each variable, or denied variable, that follows."""
        literals = {sign + name: self.table(parse(sign + name)) for name in self.variables for sign in ("", "¬")}
        return {literal: table for literal, table in literals.items() if not self.together & ~table}

    def conclude(self, text: str) -> bool:
        table, rest = self._tables(formula := parse(text))
        shorter = len(_mentions(formula)) < max(3, sum(len(_mentions(premise)) for premise in self.formulas))
        if self.together & ~table or not shorter:
            return False
        if self.tables <= set(self.variables.values()):  # bare variables can only be joined
            return not self._follows_from_one(table)
        return (
            self.true not in (table, rest)  # a tautology, or a premise, reworded or padded
            and not {self.table(part) for part in _conjuncts(formula)} <= {*self.tables, self.true}
            and not self._is_scattershot(table)
        )


def _repair(item: GymItem) -> None:
    """Upstream's example is at times a premise, or doesn't follow."""
    variables = item.metadata["variables"]
    require(len(variables) <= MAX_VARIABLES, f"it has more than {MAX_VARIABLES} variables")
    premises = _Premises(item.metadata["premises"], variables)
    require(premises.together, "the premises contradict each other, so anything follows")
    literals = [sign + name for name in variables for sign in ("", "¬")]
    pairs = (f"({a} {operator} {b})" for operator, (a, b) in product("↔∨∧", combinations(literals, 2)))
    for candidates in ([item.metadata["example_answer"]], literals, pairs):
        if found := next(filter(premises.conclude, candidates), None):
            item.answer = found
            return
    raise BrokenItem("no short conclusion follows")


def _ask_for_values(item: GymItem) -> None:
    """Ask for the forced variables. Upstream's question can be answered by weakening any premise."""
    rng, variables = Random(item.seed + 1), item.metadata["variables"]
    denials = {ord(name): rng.choice(("", "¬")) + name for name in variables}  # upstream's premises favour "true"
    item.metadata["premises"] = [text.translate(denials).replace("¬¬", "") for text in item.metadata["premises"]]
    premises = _Premises(item.metadata["premises"], variables)
    forced = premises.forced()
    stated = {premises.table(part) for formula in premises.formulas for part in _conjuncts(formula)}
    require(set(forced.values()) - stated, "the premises force no variable that they don't state")
    given = "\n".join(f"{number}. {premise}" for number, premise in enumerate(item.metadata["premises"], 1))
    item.question, item.answer, item.data = QUESTION.format(given), " ∧ ".join(forced), {"forced": list(forced)}


def _values(answer: str, forced: list[str]) -> bool:
    """Each forced variable once, in any order."""
    formula = parse(re.sub(r"[,;] *+(?:AND\b)?", "∧", re.sub(r"\b(?:and|not)\b", lambda word: word[0].upper(), answer)))
    given = ["".join(part).upper() if all(isinstance(one, str) for one in part) else "" for part in _conjuncts(formula)]
    return sorted(given) == sorted(name.upper() for name in forced)


def _conclusion(answer: str, problem: Problem) -> float:
    if "forced" in problem.data:
        return _values(answer, problem.data["forced"])
    return _Premises(problem.data["premises"], problem.data["variables"]).conclude(answer)


RULES = {"propositional_logic": Rule(_conclusion, _repair, keep=("premises", "variables"), reword=_ask_for_values)}
