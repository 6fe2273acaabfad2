"""Comparing formulas by algebra, with math-verify's LaTeX parser and comparison.

math-verify's own `parse` is never called, because it passes text to sympy's `parse_expr`, which uses `eval`. The LaTeX
parser beneath it is safe except that it passes numerals to `sympify`, which `_SympyParser` prevents.
"""

import itertools
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import (
    ConversionConfig,
    _Latex2Sympy,
    comma_number_regex,
    is_expr_of_only_symbols,
)
from math_verify.grader import (
    is_assignment_relation,
    is_equation,
    should_treat_as_complex,
    sympy_expr_eq,
    take_first_relation,
    take_last_relation,
)
from sympy.core.evalf import PrecisionExhausted
from sympy.logic.boolalg import Boolean

from rltasks.scoring.compare import parse_number
from rltasks.scoring.latex import INEQUALITY
from rltasks.scoring.math.notation import COMPOUND_NUMBER, TRIGONOMETRY, rational, rounds_to
from rltasks.scoring.math.statements import split_outside_brackets

DIGITS = 300  # math-verify takes a difference that vanishes at this precision for zero

_MISREAD = re.compile(r"\d \d|\d_")  # the parser joins such digits, and drops a numeral's base
_UNDONE = re.compile(  # the last three are a derivative, a substitution and a determinant
    r"\\(?:int|sum|prod|lim|det|gcd|lcm|max|min|operatorname|partial)(?![a-z])"
    r"|\\frac\{ ?d(?=.*\}\{ ?d)|\|(?:_|\^(?=\{[^{}]*(?:=|\}_)))|vmatrix"
)


class _SympyParser(_Latex2Sympy):
    def parse(self, latex_str: str) -> Any:
        if (value := rational(latex_str)) is not None:
            return sympy.Rational(value.numerator, value.denominator)
        if comma_number_regex.match(latex_str):  # the base class would sympify it
            return self.parse_number(latex_str)
        return super().parse(latex_str)

    def parse_number(self, text: str) -> Any:
        """Read a number exactly, so that two different small numbers never round to the same value."""
        if (value := parse_number(text)) is None:
            raise ValueError(f"Not a number: {text}")
        return sympy.Rational(value.numerator, value.denominator)

    def convert_func(self, func: Any) -> Any:
        """The odd root of a negative number is real."""
        value = super().convert_func(func)
        if func.FUNC_SQRT() and value.exp.is_Rational and value.exp.q % 2 and value.base.is_negative:
            return -((-value.base) ** value.exp)
        return value

    def convert_postfix_list(self, arr: list[Any], i: int = 0) -> Any:
        """Multiply adjacent factors. The base class reads `2(3)` as a mixed number, and adds them."""
        if i < len(arr) - 1 and getattr(first := self.convert_postfix(arr[i]), "is_Integer", False):
            rest = self.convert_postfix_list(arr, i + 1)
            return (self.mat_mul_flat if getattr(rest, "is_Matrix", False) else self.mul_flat)(first, rest)
        return super().convert_postfix_list(arr, i)


@lru_cache(maxsize=4096)
def _parse(text: str, real: bool) -> Any:
    """Parse the text into a sympy object. Return None if it is not mathematics."""
    if _MISREAD.search(text):
        return None
    text = COMPOUND_NUMBER.sub(_improper, text)
    text = text.replace("°", "^{\\circ}").replace("%", "\\%").replace("¤", "")
    config = ConversionConfig(lowercase_symbols=False)
    try:
        parsed = _SympyParser(is_real=real, convert_degrees=bool(TRIGONOMETRY.search(text)), config=config).parse(text)
    except MemoryError:
        raise
    except Exception:  # the parser raises this class itself
        return None
    return parsed if isinstance(parsed, sympy.Basic | sympy.MatrixBase) else None


def _improper(mixed: re.Match[str]) -> str:
    value = rational(mixed[0])
    return mixed[0] if value is None else f"\\frac{{{value.numerator}}}{{{value.denominator}}}"


def equivalent(answer: str, gold: str) -> bool:
    """Compare two formulas in compact notation."""
    if not set(_UNDONE.findall(answer)) <= set(_UNDONE.findall(gold)):
        return False
    real = not should_treat_as_complex(f"{answer} {gold}")
    try:
        wanted, given = _statement(gold, real), _statement(answer, real)
        if wanted is None or given is None:
            return False
        if INEQUALITY.search(answer + gold) and (verdict := _same_range(given, wanted)) is not None:
            return verdict
        return _rounds(answer, wanted) or _rounds(gold, given) or _same(given, wanted)
    except MemoryError:
        raise
    except Exception:  # sympy raises all kinds on what has no meaning, such as the sum of a set and a matrix
        return False


def _statement(text: str, real: bool) -> Any:
    """Parse the text, including "and" and "or" between inequalities, which the LaTeX parser lacks."""
    for word, join in (("\\lor", sympy.Or), ("\\land", sympy.And)):
        if len(parts := split_outside_brackets(text, word)) > 1:
            conditions = [_statement(part, real) for part in parts]
            return None if None in conditions else join(*map(_condition, conditions))
    return _parse(text, real)


def _condition(statement: Any) -> Any:
    """Convert the parser's own subclass of `And`, for `1<x<2`, which sympy can't combine or solve."""
    return sympy.And(*statement.args) if isinstance(statement, sympy.And) else statement


def _conditions(statement: Any) -> set[Any]:
    """The relations of a chain or a list, whatever their order and direction."""
    parts = statement.args if isinstance(statement, sympy.And | sympy.FiniteSet) else ()
    return {one.canonical for one in parts} if all(isinstance(one, sympy.Rel) for one in parts) else set()


def _same_range(given: Any, wanted: Any) -> bool | None:
    """Compare conditions on one variable, and intervals, as sets of real numbers. None for anything else."""
    if (conditions := _conditions(given)) and conditions == _conditions(wanted):
        return True
    if len(given.free_symbols | wanted.free_symbols) != 1:
        return None
    sets = []
    for statement in (given, wanted):
        if isinstance(statement, sympy.FiniteSet) and all(isinstance(one, Boolean) for one in statement.args):
            parts = [_condition(one).as_set() for one in statement.args]  # commas mean "and" where that leaves any
            sets.append(both if (both := sympy.Intersection(*parts)) != sympy.EmptySet else sympy.Union(*parts))
        elif isinstance(statement, Boolean) and not statement.is_Symbol:
            sets.append(_condition(statement).as_set())
        else:
            sets.append(statement)
    if not all(isinstance(one, sympy.Set) for one in sets):
        return None
    return bool(sympy_expr_eq(sets[1], sets[0], DIGITS, DIGITS))


def _rounds(text: str, value: Any) -> bool:
    if "." not in text or parse_number(text) is None or not (_is_scalar(value) and value.is_number):
        return False
    number = value.evalf(50)
    return bool(number.is_Float) and abs(number) < 1e50 and rounds_to(text, Fraction(str(number.round(50))))


def _same(given: Any, wanted: Any) -> bool:
    if _is_scalar(given) and _is_scalar(wanted):
        return _same_scalar(given, wanted)
    for equation in given.atoms(sympy.Eq):  # math-verify reads `5=4` as 4
        if all(_is_scalar(side) and side.is_number for side in equation.args) and not _same_scalar(*equation.args):
            return False
    if is_equation(wanted) and isinstance(given, sympy.Set) and not is_assignment_relation(wanted):
        return False  # the roots of an equation are not the equation
    if is_equation(given) and _is_scalar(wanted):  # `x=4` states 4, but `2x+1=4` doesn't
        name = take_first_relation(given).lhs
        if not (is_expr_of_only_symbols(name) or isinstance(name, sympy.Function) or _same(name, wanted)):
            return False
        return _same(take_last_relation(given).rhs, wanted)
    if isinstance(wanted, sympy.FiniteSet) and (pair := _as_tuple(given)) is not None:  # brackets claim an order
        given, wanted = pair, sympy.Tuple(*getattr(wanted, "_unsorted_args", wanted.args))
    elif isinstance(wanted, sympy.MatrixBase) != isinstance(given, sympy.MatrixBase) and _as_tuple(given):
        given, wanted = _as_tuple(given), _as_tuple(wanted) or wanted
    return bool(sympy_expr_eq(wanted, given, DIGITS, DIGITS, allow_set_relation_comp=True))


def _as_tuple(value: Any) -> Any:
    """A point or vector as a tuple, or None. The parser reads `(1,2)` as an open interval."""
    if isinstance(value, sympy.Interval) and value.is_open:
        return sympy.Tuple(value.start, value.end)
    if isinstance(value, sympy.MatrixBase) and 1 in value.shape:
        return sympy.Tuple(*value)
    return value if isinstance(value, sympy.Tuple) else None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, sympy.Expr) and not value.is_Matrix


def _same_scalar(given: Any, wanted: Any) -> bool:
    if given == wanted:
        return True
    imaginary = {symbol: sympy.I for symbol in given.free_symbols | wanted.free_symbols if symbol.name == "i"}
    given, wanted = given.xreplace(imaginary).doit(), wanted.xreplace(imaginary).doit()
    if given.has(sympy.nan, sympy.zoo):
        return False
    if given == wanted:
        return True
    difference = given - wanted
    if difference.is_Number or _is_nonzero(difference):
        return bool(difference == 0)
    return _is_zero(difference) or _same_where_real(given, wanted)


def _is_zero(difference: Any) -> bool:
    return sympy.expand(difference) == 0 or sympy_expr_eq(sympy.S.Zero, sympy.simplify(difference), DIGITS, DIGITS)


def _same_where_real(given: Any, wanted: Any) -> bool:
    """Whether formulas such as `\\sqrt{1/n}` and `1/\\sqrt{n}` differ only where a root or logarithm isn't real."""
    symbols = sorted(given.free_symbols | wanted.free_symbols, key=str)
    if not 0 < len(symbols) <= 4 or given.has(sympy.Abs) != wanted.has(sympy.Abs):
        return False
    parts = given.atoms(sympy.Pow, sympy.log) | wanted.atoms(sympy.Pow, sympy.log)
    for signs in itertools.product((1, -1), repeat=len(symbols)):
        point = {symbol: sign * _sample(at) for at, (symbol, sign) in enumerate(zip(symbols, signs, strict=True))}
        if all(part.xreplace(point).is_real for part in parts) and _is_nonzero((given - wanted).xreplace(point)):
            return False
    return _is_zero((given - wanted).xreplace({symbol: sympy.Dummy(positive=True) for symbol in symbols}))


def _sample(position: int) -> Any:
    return sympy.Rational(37 + 18 * position, 29)


def _is_nonzero(difference: Any) -> bool:
    """Whether evaluation at one point proves the difference nonzero. This is much quicker than `simplify`."""
    symbols = sorted(difference.free_symbols, key=str)
    sample = difference.xreplace({symbol: _sample(at) for at, symbol in enumerate(symbols)})
    try:
        coarse, fine = (abs(sample.evalf(digits, strict=True)) for digits in (15, 30))
    except PrecisionExhausted:
        return False
    return bool(coarse.is_Float and fine.is_Float and abs(coarse - fine) < fine / 10**6)
