"""A quick parser from compact notation to a `Formula`. It accepts any text, and marks unclear parts with "?"."""

import re
from collections.abc import Callable
from functools import lru_cache

from rltasks.scoring.latex import FUNCTIONS
from rltasks.scoring.math.notation import COMPOUND_NUMBER, GREEK
from rltasks.scoring.math.tree import Formula, negated, product, quotient, total

MAX_DEPTH = 40  # of brackets, and of the tree

_TOKEN = re.compile(
    rf"{COMPOUND_NUMBER.pattern}|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
    r"|\\(?:begin|end)\{[\w*]+\}(?:\{[lcr|]+\})?|\\[a-zA-Z]+|\\.|\S"
)
_FUNCTION = re.compile(rf"\\(?!sqrt|pi|infty)({FUNCTIONS})")
_SYMBOL = re.compile(rf"[a-zA-Z]|\\(?:pi|infty|{GREEK})")
_RELATIONS = {"=": "=", "<": "<", "\\le": "<", ">": ">", "\\ge": ">", "\\ne": "\\ne", "\\in": "\\in"}
_BRACKETS = {"(": "(", "[": "[", "{": "{", "\\{": "{", ")": ")", "]": "]", "}": "}", "\\}": "}"}
_BARS = {"|": ("|", "abs"), "\\lfloor": ("\\rfloor", "floor"), "\\lceil": ("\\rceil", "ceil")}
_CLOSERS = (")", "]", "}", "\\}", "\\rfloor", "\\rceil", "\\end")
_SEPARATORS = (",", ";", "&", "\\\\", "\\lor", "\\land")
_AFTER_PRODUCT = frozenset(("", "+", "-", "\\cup", "\\cap", *_RELATIONS, *_CLOSERS, *_SEPARATORS))
_TIMES_OR_OVER = ("\\cdot", "/", ":")


class _TooDeep(Exception):
    pass


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    try:
        tree = _FormulaParser(text).whole()
    except _TooDeep:
        return Formula("deep", text=text)
    level = [tree]
    for _ in range(MAX_DEPTH):
        if not (level := [arg for node in level for arg in node.args]):
            return tree
    return Formula("deep", text=text)


def _number(text: str) -> Formula:
    return Formula("number", text=text)


def _spelled(node: Formula) -> str:
    return "".join(part.text or part.op for part in node.walk())


class _FormulaParser:
    def __init__(self, text: str) -> None:
        self.tokens = ["", *("\\end" if token.startswith("\\end") else token for token in _TOKEN.findall(text)[::-1])]
        self.depth = 0
        self.bars = 0  # how many `|` are open
        self.degrees = 0  # how many `°` have been passed

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def whole(self) -> Formula:
        items = self.items()
        while self.tokens[-1]:  # a bracket that nothing opened
            items += [Formula("?", text=self.tokens.pop()), *self.items()]
        return items[0] if len(items) == 1 else Formula(",", tuple(items))

    def items(self) -> list[Formula]:
        items = [self.relation()]
        while self.take(*_SEPARATORS):
            items.append(self.relation())
        return items

    def relation(self) -> Formula:
        sides, op = [self.union()], ""
        while self.tokens[-1] in _RELATIONS:
            sign = _RELATIONS[self.tokens.pop()]
            op = sign if op in ("", "=") else op
            sides.append(self.union())
        if op == ">":
            op, sides = "<", sides[::-1]
        return Formula(op, tuple(sides)) if op else sides[0]

    def union(self) -> Formula:
        sets, op = [self.sum()], ""
        while sign := self.take("\\cup", "\\cap"):
            op = max(op, sign, key=lambda name: (name == "\\cap", name))
            sets.append(self.sum())
        return Formula(op, tuple(sets)) if op else sets[0]

    def sum(self) -> Formula:
        terms: list[Formula] = []
        while not terms or self.tokens[-1] in ("+", "-"):
            terms.append(self.signed(self.product))
        return total(terms)

    def signed(self, read: Callable[[], Formula]) -> Formula:
        minuses = 0
        while sign := self.take("+", "-"):
            minuses += sign == "-"
        return negated(read(), minuses)

    def ends_product(self) -> bool:
        return self.tokens[-1] in _AFTER_PRODUCT or (self.tokens[-1] == "|" and self.bars > 0)

    def product(self) -> Formula:
        factors, divided = [self.power()], False
        while not self.ends_product():
            operator = self.take(*_TIMES_OR_OVER)
            factor = self.signed(self.power)
            if divided and not operator:  # `1/2x` is read both ways
                factor = Formula("?", (factor,))
            if divided := operator in ("/", ":"):
                factor = quotient(factors.pop(), factor)
            factors.append(factor)
        return product(factors)

    def power(self) -> Formula:
        node = self.atom()
        while mark := self.take("^", "_", "!", "%", "°", "'"):
            if mark == "°":
                self.degrees += 1
            elif mark == "^":
                node = Formula("^", (node, self.signed(self.atom)))
            elif mark == "_":
                index = self.atom()
                name = f"{node.text}_{_spelled(index)}"
                node = Formula("symbol", text=name) if node.op == "symbol" else Formula("?", (node, index))
            else:
                node = Formula(mark, (node,))
        return node

    def atom(self) -> Formula:
        if self.tokens[-1] in _AFTER_PRODUCT:
            return Formula("?")
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _TooDeep
        node = self.operand(self.tokens.pop())
        self.depth -= 1
        return node

    def operand(self, token: str) -> Formula:
        if token[0].isdigit() or (token[0] == "." and len(token) > 1):
            mantissa, e, exponent = token.lower().partition("e")
            if not e or "\\" in token:
                return _number(token.removesuffix("."))
            size = _number(exponent.lstrip("+-"))
            power = Formula("^", (_number("10"), Formula("-", (size,)) if exponent[0] == "-" else size))
            return product([_number(mantissa), power])
        if _SYMBOL.fullmatch(token):
            return Formula("symbol", text=token)
        if token in _BRACKETS or token.startswith("\\begin"):
            return self.bracketed(token)
        if token == "\\frac":
            return quotient(self.atom(), self.atom())
        if token == "\\binom":
            return Formula("binom", (self.atom(), self.atom()))
        if token == "\\sqrt":
            index = self.atom() if self.tokens[-1] == "[" else _number("2")
            return Formula("root", (self.atom(), index))
        if token in _BARS:
            self.bars += token == "|"
            inside = self.sum()
            self.bars -= token == "|"
            return Formula(_BARS[token][1] if self.take(_BARS[token][0]) else "?", (inside,))
        if function := _FUNCTION.fullmatch(token):
            return self.function(function[1])
        return Formula("?", text=token)

    def bracketed(self, opener: str) -> Formula:
        bars, self.bars = self.bars, 0
        items = self.items()
        self.bars = bars
        closer = self.take(*_CLOSERS) or ""
        if closer == "\\end":
            filled = tuple(item for item in items if item.args or item.text)
            return Formula("?" if "vmatrix" in opener else "matrix", filled)
        kind = _BRACKETS.get(opener, "") + _BRACKETS.get(closer, "")
        if len(items) > 1 or opener == "\\{":
            return Formula(kind if len(kind) == 2 else "?", tuple(items))
        return items[0] if kind in ("()", "[]", "{}") else Formula("?", tuple(items))

    def function(self, name: str) -> Formula:
        base = [self.atom()] if self.take("_") else []
        exponent = self.atom() if self.take("^") else None
        if exponent and exponent.minuses == 1 and exponent.unsigned.number == 1:
            name, exponent = f"arc{name}", None
        degrees = self.degrees
        if self.tokens[-1] in ("(", "[", "{", "|"):
            argument = self.atom()
        else:
            factors = [self.signed(self.power)]
            while not (self.ends_product() or self.tokens[-1] in _TIMES_OR_OVER or _FUNCTION.match(self.tokens[-1])):
                factors.append(self.power())
            argument = product(factors)
        if self.degrees > degrees:
            argument = quotient(product([argument, Formula("symbol", text="\\pi")]), _number("180"))
        node = Formula("?" if base and name != "log" else name, (argument, *base))
        return Formula("^", (node, exponent)) if exponent else node
