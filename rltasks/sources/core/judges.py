"""Judges for reasoning-core's answers. A judge takes an answer and a problem, and returns a score from 0 to 1.

These judges take linear time and don't import reasoning-core, so they run in the calling process. They replace
upstream's scorers, which may find the reference inside any text, or refuse another spelling of it.
"""

import ast
import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from rltasks.scoring.compare import parse_number
from rltasks.scoring.expressions import Unreadable, exact_value, parse_expression
from rltasks.scoring.latex import strip_layout
from rltasks.sources.identity import tokens
from rltasks.task import MOST_PARTIAL, Problem

Judge = Callable[[str, Problem], float]

_QUOTES = "'\"`"
_ARROW = re.compile(r"->|→|\\to\b|\\rightarrow\b")
_FRACTION = re.compile(r"(-?) ?(?:\\frac ?\{(-?\d{1,99})\} ?\{(\d{1,99})\}|(\d{1,99}) ?/ ?(\d{1,99}))", re.ASCII)
_BINOMIAL = re.compile(r"\\binom\{(\d+)\}\{(\d+)\}")


def gold(problem: Problem) -> str:
    return (problem.answer or "").strip()


def _tokens(text: str, ignored: Iterable[str] = ()) -> list[str]:
    return [token for token in tokens(text) if token not in ignored]


def _items(text: str, reference: str) -> list[str]:
    """The items of a list, whatever its case and separators. Brackets count only if the reference has some."""
    ignored = {",", *_QUOTES, *(() if set(reference) & set("[]{}") else "()[]{}")}
    return _tokens(_ARROW.sub(" ", text).casefold(), ignored)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in _QUOTES else text


def _by_edits(given: Sequence[str], wanted: Sequence[str], attempted: bool) -> float:
    """Score 1 for a match. A real attempt gets partial credit, by its edit distance."""
    if given == wanted or not attempted:
        return float(given == wanted)
    from rapidfuzz.distance import Levenshtein

    return min(MOST_PARTIAL, Levenshtein.normalized_similarity(given, wanted))


def words(answer: str, problem: Problem) -> float:
    """The same number, or the same words in the same order."""
    if (value := parse_number(reference := gold(problem))) is not None:
        return float(parse_number(_unquoted(answer)) == value)
    return float(_items(answer, reference) == _items(reference, reference))


def label(answer: str, problem: Problem) -> float:
    """One of a few names, in which a hyphen, an underscore and a space are alike."""
    if parse_number(gold(problem)) is not None:
        return words(answer, problem)
    given, wanted = (re.split(r"[\s_-]+", _unquoted(text).casefold()) for text in (answer, gold(problem)))
    return float(wanted in (given, given[1:] if given[0] == "the" else given))


def unordered(answer: str, problem: Problem) -> float:
    reference = gold(problem)
    if parse_number(reference) is not None:
        return words(answer, problem)
    return float(Counter(_items(answer, reference)) == Counter(_items(reference, reference)))


def entities(answer: str, problem: Problem) -> float:
    """A count, or names, in order where the question asks for one."""
    answer = re.sub(r"\band\b", ",", answer)
    return (words if "alphabetical order" in problem.question else unordered)(answer, problem)


def string(answer: str, problem: Problem) -> float:
    """A string in which every character counts."""
    return float(gold(problem) in (answer, _unquoted(answer)))


def term(answer: str, problem: Problem) -> float:
    """The same symbols in the same case, however they are spaced."""
    return float(_tokens(answer) == _tokens(gold(problem)))


def value_or_string(answer: str, problem: Problem) -> float:
    return (string if parse_number(gold(problem)) is None else words)(answer, problem)


def scalar(answer: str, problem: Problem) -> float:
    """Compare numbers, with upstream's partial credit for a near one. Spaced digits, as in `1 2`, stay spaced."""
    given, wanted = parse_number(answer), parse_number(gold(problem))
    if wanted is None:
        return label(answer, problem)
    if given is None or given == wanted:
        return float(given == wanted)
    error = abs(given - wanted) / (abs(wanted) + 1)
    return min(MOST_PARTIAL, math.exp(-10 * error)) if error < 1 else 0.0


def parse_rational(text: str) -> Fraction | None:
    """A plain number, or a fraction in lowest terms."""
    text = strip_layout(text).strip().replace("−", "-")
    if not (match := _FRACTION.fullmatch(text)):
        return parse_number(text)
    top, bottom = int(match[2] or match[4]), int(match[3] or match[5])
    return Fraction(-top if match[1] else top, bottom) if bottom and math.gcd(top, bottom) == 1 else None


def geometry(answer: str, problem: Problem) -> float:
    if not gold(problem).startswith("("):
        return words(answer, problem)
    answer = strip_layout(answer).strip()
    given, wanted = (
        [parse_rational(part) for part in text.removeprefix("(").removesuffix(")").split(",", 2)]
        for text in (answer, gold(problem))
    )
    return float(given == wanted and None not in given)


def counting_formula(answer: str, problem: Problem) -> float:
    """The question fixes the expression's form, so only its notation may vary."""
    answer = re.sub(r"\\cdot|[×·]", "*", _BINOMIAL.sub(r"C(\1,\2)", strip_layout(answer))).replace("**", "^")
    formula, equals, total = answer.upper().partition("=")
    wanted = gold(problem)
    if option := len(wanted) == 1 and re.search(rf"^{wanted}\. (.+)", problem.question, re.MULTILINE):
        wanted = option[1]  # an option's letter and its expression stand for each other
        formula = re.sub(rf"^\(?{gold(problem)}(?:[.:)] *+| *+$)", "", formula) or wanted
    if _tokens(formula, {"{", "}"}) != _tokens(wanted):
        return words(answer, problem) if len(gold(problem)) == 1 else 0.0
    return float(not equals or _count(wanted) == (parse_number(total) or 0))


def _count(formula: str) -> Fraction | None:
    """The value of one of upstream's own counting expressions."""
    ways = {"C": math.comb, "P": math.perm}
    formula = re.sub(r"([CP])\((\d+),(\d+)\)", lambda call: str(ways[call[1]](int(call[2]), int(call[3]))), formula)
    formula = re.sub(r"(\d+)!", lambda call: str(math.factorial(int(call[1]))), formula)
    try:
        return exact_value(parse_expression(formula))
    except Unreadable:
        return None


def syntax_error(answer: str, problem: Problem) -> float:
    ignored = set(_QUOTES) - set(gold(problem))
    return float(_tokens(answer.casefold(), ignored) == _tokens(gold(problem).casefold(), ignored))


def continuation(answer: str, problem: Problem) -> float:
    ignored = set(_QUOTES) - set(gold(problem))
    given, wanted = _tokens(answer, ignored), _tokens(gold(problem))
    attempted = len(given) == len(wanted) and all(f"'{token}'" in problem.question for token in given)
    return _by_edits(given, wanted, attempted)


def rule_labels(answer: str, problem: Problem) -> float:
    given, wanted = _items(answer, ""), _items(gold(problem), "")
    attempted = len(given) <= 2 * len(wanted) and all(re.fullmatch(r"r\d+", item) for item in given)
    return _by_edits(given, wanted, attempted)


def transduced(answer: str, problem: Problem) -> float:
    wanted = gold(problem)
    attempted = len(answer) == len(wanted) and set(answer) <= set(wanted)
    return string(answer, problem) or _by_edits(answer, wanted, attempted)


def successors(answer: str, problem: Problem) -> float:
    given, wanted = _items(answer, ""), _items(gold(problem), "")
    if len(wanted) == 1 or len(given) != len(wanted) or not all(map(str.isdecimal, given)):
        return words(answer, problem)
    return sum(one == other for one, other in zip(given, wanted, strict=True)) / len(wanted)


def path(answer: str, problem: Problem) -> float:
    """Accept the shortest path; the first in lexicographic order, if asked. Other paths get partial credit by cost."""
    if words(answer, problem):
        return 1.0
    costs = {(str(edge[0]), str(edge[1])): edge[2] if edge[2:] else 1 for edge in problem.data.get("edges", ())}
    given, wanted = _items(answer, ""), _items(gold(problem), "")
    if len(given) < 2 or given[:1] + given[-1:] != wanted[:1] + wanted[-1:]:
        return 0.0
    if not all(hop in costs for nodes in (given, wanted) for hop in pairwise(nodes)):
        return 0.0
    cost, least = (sum(costs[hop] for hop in pairwise(nodes)) for nodes in (given, wanted))
    return min(MOST_PARTIAL if "lexicograph" in problem.question else 1.0, least / cost)


def _literal(text: str, problem: Problem) -> Any:
    """Read a Python literal without running anything. Return None for other text."""
    text = text.replace("\\{", "{").replace("\\}", "}")
    if text in ("{}", "∅", "\\emptyset"):
        return set()
    if len(text) > 4 * len(gold(problem)) + 200 or "\\" in text or "#" in text:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _typed(value: Any, loose: bool = False) -> Any:
    """Wrap a value so that True differs from 1 and, unless `loose` is set, a tuple differs from a list."""
    if isinstance(value, list | tuple):
        return (loose or type(value), *(_typed(item, loose) for item in value))
    return str(value).encode() if isinstance(value, bool) else value


def python_value(answer: str, problem: Problem) -> float:
    wanted = _literal(gold(problem), problem)
    if not isinstance(wanted, list | tuple | dict | set | str):
        return words(answer, problem)
    return float(_typed(_literal(answer, problem)) == _typed(wanted))


def valuations(answer: str, problem: Problem) -> float:
    """A word, a number, or a list of states, in order if it is a path or the question asks for it sorted."""
    if not isinstance(wanted := _literal(gold(problem), problem), list):
        return label(answer, problem)
    if not isinstance(given := _literal(answer, problem), list):
        return 0.0
    given, wanted = ([_typed(item, loose=True) for item in items] for items in (given, wanted))
    if problem.data.get("query_type") == "states" and "sorted list" not in problem.question:
        return float(len(given) == len(wanted) and all(item in given for item in wanted))
    return float(given == wanted)


def set_value(answer: str, problem: Problem) -> float:
    """Score a set by its overlap with the right one. Any other result is simply right or wrong."""
    if not isinstance(wanted := _literal(gold(problem), problem), set):
        return python_value(answer, problem)
    given = _literal(answer, problem)
    if not isinstance(given, set | list | tuple) or not all(type(item) in (int, float, str) for item in given):
        return 0.0
    return len(wanted & set(given)) / len(wanted | set(given)) if given or wanted else 1.0


def _cell(text: str) -> Any:
    number = parse_number(text)
    return text.strip().casefold() if number is None else round(number, 9)


def sql_result(answer: str, problem: Problem) -> float:
    """The same cells. Rows have an order only if the query gives them one."""
    try:
        given, wanted = (
            [tuple(map(_cell, row)) for row in csv.reader(text.splitlines(), skipinitialspace=True) if row]
            for text in (answer, gold(problem))
        )
    except csv.Error:
        return 0.0
    if len(wanted) == len(wanted[0]) == 1:
        return float(_cell(_unquoted(answer)) == wanted[0][0])
    ordered = "ORDER BY" in problem.data.get("query", "ORDER BY")
    return float(given == wanted if ordered else Counter(given) == Counter(wanted))
