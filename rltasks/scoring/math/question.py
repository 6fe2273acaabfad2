"""Finding the formulas in a question, with or without LaTeX delimiters around them."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations

from rltasks.scoring.latex import canonical_math, unwrap_text
from rltasks.scoring.math.notation import NUMBER_WORDS, compact, is_word
from rltasks.scoring.math.parser import parse
from rltasks.scoring.math.statements import condition_of
from rltasks.scoring.math.traits import notation_of
from rltasks.scoring.math.tree import GROUPS, RELATIONS, Formula, negated, product, quotient, total

MAX_LENGTH = 2000  # characters from each end of a question
MAX_PAIRED = 6  # formulas

_SPOKEN = {"plus": "+", "minus": "-", "times": "*", "multiplied by": "*", "divided by": "/", "over": "/"}
_OPERATOR = re.compile(rf"(?<=[\d$)}}] )(?:{'|'.join(_SPOKEN)})(?= [-\d$(\\])")
_NO_FORMULA = re.compile(  # a diagram, a number of digits, the question's own number, and an article
    r"\[asy\].*?(?:\[/asy\]|$)|\d (?=decimal|places|significant)|^\d+[.)] |(?<=[a-z]{2} )a (?=[a-z]{3}|[\d$])",
    re.DOTALL,
)
_THOUSANDS = re.compile(r"(?<![\d,.(\[])[1-9]\d{0,2}(?:,\d{3})+(?!\d|,\d)")
_BREAK = re.compile(r"\\(?:begin|end)\{(?!.?matrix|array)[\w*]+\}|[.:;?!](?= |$)(?<![\d)a-z]!)|[?¤]|_{2,}|\\_|[^ -~°]")
_LETTERS = re.compile(r"\\(?:begin|end)\{\w+\}(?:\{[lcr|]+\})?|\\[a-zA-Z]+|([a-zA-Z]{2,})")
_AFTER_OPERATOR = re.compile(r"(?:[^ ]|[-+/=<>({] |\\cdot )$")
_BEFORE_OPERATOR = re.compile(r"[^ ,.:;?]| (?:[+/=<>^)}]|- |\\cdot)")


@dataclass
class QuestionMath:
    formulas: list[Formula]  # including the items of each list and the sides of each relation
    numbers: frozenset[str]
    only: Formula | None  # the one formula that has a number, if there is just one

    def holds(self, formula: Formula) -> bool:
        return formula.key in self.numbers or any(formula.key == node.key for node in self.formulas)

    @cached_property
    def combinations(self) -> list[Formula]:
        """The sum, difference, product and quotient of each pair of the question's formulas."""
        worked = {node.key: node for node in self.formulas if node.args and node.value and not notation_of(node)}
        return [
            node
            for a, b in permutations(list(worked.values())[-MAX_PAIRED:], 2)
            for node in (total([a, b]), total([a, negated(b, 1)]), product([a, b]), quotient(a, b))
        ]


@lru_cache(maxsize=1024)
def read_question(text: str) -> QuestionMath:
    if len(text) > 2 * MAX_LENGTH:
        text = f"{text[:MAX_LENGTH]} ? {text[-MAX_LENGTH:]}"
    words = set(re.findall(r"[a-z]+", text.lower()))
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    text = _OPERATOR.sub(lambda word: _SPOKEN[word[0]], _NO_FORMULA.sub(" ", text))
    text = unwrap_text(canonical_math(re.sub(r"\n\n|\$\$|\\[\[\]]", " ? ", text)))
    pieces = _BREAK.split(_LETTERS.sub(_without_words, text))
    wholes = [parse(condition_of(piece)) for raw in pieces if (piece := compact(raw).strip(",=&:; "))]
    numbered = {tree.key: tree for tree in wholes if any(node.op == "number" for node in tree.walk())}
    numbers = frozenset(node.key for tree in numbered.values() for node in tree.walk() if node.op == "number")
    numbers |= {NUMBER_WORDS[word] for word in words if word in NUMBER_WORDS}
    formulas = {node.key: node for tree in wholes for node in _parts(tree)}
    angles = [parse(f"\\frac{{{degrees}\\pi}}{{180}}") for degrees in re.findall(r"(?<![\d.])([\d.]+) ?°", text)]
    formulas |= {node.key: node for node in angles}
    return QuestionMath(list(formulas.values()), numbers, next(iter(numbered.values())) if len(numbered) == 1 else None)


def _without_words(run: re.Match[str]) -> str:
    """Replace a word with "?". A few letters that touch an operator are variables, and stay."""
    if not run[1]:
        return run[0]
    before = run.string[max(0, run.start() - 6) : run.start()]
    touching = _AFTER_OPERATOR.search(before) or _BEFORE_OPERATOR.match(run.string, run.end())
    return run[0] if touching and not (len(run[1]) > 3 and is_word(run[1])) else "?"


def _parts(tree: Formula) -> list[Formula]:
    inner = tree.args if tree.op in GROUPS or tree.op in RELATIONS else ()
    return [tree, *(part for node in inner for part in _parts(node))]
