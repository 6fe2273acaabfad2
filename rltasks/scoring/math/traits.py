"""Measuring how much work is left in a formula. Equally finished forms of one result get the same measures."""

import math
from collections import Counter
from fractions import Fraction

from rltasks.scoring.math.tree import GROUPS, RELATIONS, Formula, product, quotient

ARITHMETIC = ("number", "+", "-", "*", "/")
ALGEBRA = (*ARITHMETIC, "symbol", "^", "root", "%", *GROUPS, *RELATIONS)  # any other operation is a function


def notation_of(node: Formula) -> str | None:
    """Name the notation of a plain number, such as "fraction". Return None for any other formula."""
    if node.unsigned.op == "%":
        return "percent" if notation_of(node.unsigned.args[0]) else None
    first, *rest = node.factors
    if first.op == "number" and not rest:
        return "mixed" if "frac" in first.text else "repeating" if "\\" in first.text else "decimal"
    last = node.factors[-1]
    if len(rest) > 1 or (rest and first.op != "number"):
        return None
    if last.op == "^" and last.args[0].number == 10 and _whole(last.args[1].unsigned):
        return f"times ten to the {last.args[1].key}"
    if last.op == "/" and _whole(first) and (bottom := _whole(last.args[0])) and _whole(first) % bottom:
        return "fraction"
    return None


def uncomputed(node: Formula) -> list[Formula]:
    """Find the largest parts that equal a rational number but are not written as one, such as `2+3`."""
    if not node.args or notation_of(node):
        return []
    if node.op not in ("-", "/") and _is_rational(node):
        return [node]
    return [part for arg in node.args for part in uncomputed(arg)]


def steps_left(tree: Formula) -> int:
    """Count the steps that no finished formula has: arithmetic, like terms, and factors that cancel."""
    steps = sum(bool(node.args) for part in uncomputed(tree) for node in part.walk())
    for node in tree.walk():
        if node.op == "+":
            kinds = {tuple(sorted(one.key for one in term.factors if not _is_coefficient(one))) for term in node.args}
            steps += len(node.args) - len(kinds) + sum(term.value == 0 or _has_bracket(term) for term in node.args)
        elif node.op == "*" and not (notation_of(node) or "").startswith("times"):
            steps += uncancelled(node) - (tree.op == "-" and node is tree.unsigned and _is_minus_one_times(node))
        elif node.op == "^":
            base, exponent = node.args
            steps += base.unsigned.op in ("*", "^", "root") or base.text == "i" or exponent.number == 1
        elif node.op in ("-", "/"):
            steps += node.args[0].op == node.op
    return steps


def joined_sets(tree: Formula) -> int:
    """How many sums, products, powers, unions and intersections of sets or matrices are left to do."""
    count = 0
    for node in tree.walk():
        if node.op in ("+", "*", "^", "\\cup", "\\cap"):
            sets = sum(any(factor.op in GROUPS for factor in arg.factors) for arg in node.args)
            count += sets if node.op == "^" else max(0, sets - 1)
    return count


def traits(tree: Formula) -> Counter[str]:
    """Measure what an exercise may ask to remove, such as a root in a denominator, brackets or a high degree."""
    if tree.op in RELATIONS:
        found = sum(map(traits, tree.args), Counter[str]())
        found["sides with variables"] = sum(bool(side.variables) for side in tree.args)
        sums = [side.args for side in tree.args if side.op == "+" and side.variables]
        found["constant among variables"] = any(not term.variables for terms in sums for term in terms)
        found["solved"] = any(side.op == "symbol" for side in tree.args)
        return found
    found = Counter[str]()
    found["negative exponent"] = any(node.op == "^" and node.args[1].op == "-" for node in tree.walk())
    found["unclear"] = any(node.op == "?" and not node.args for node in tree.walk())
    tree = _with_denominators(tree)
    nodes = {node.key: node for node in tree.walk()}.values()
    for node in nodes:
        name = "root" if is_root(node) else node.op
        if name == "root" or name not in ALGEBRA:
            found[f"{name} of {'variables' if node.variables else 'numbers'}"] += 1
            found[f"inside {name}"] = max(found[f"inside {name}"], sum(map(_size, node.args[:1])))
        if node.op == "/" or name == "root":
            inner = "/" if name == "root" else "root"
            found["irrational denominator"] |= any(
                part.op == inner or (node.op == "/" and (is_root(part) or part.text == "i")) for part in node.walk()
            )
    fractions = [node for node in nodes if node.op == "*" and _is_fraction(node)]
    for node in fractions:
        below = sum(_degree(part) for part in node.args if part.op == "/")
        found["fractions"] += 1
        found["denominator"] = max(found["denominator"], below)
        found["numerator"] = max(found["numerator"], _degree(node) - below)
    terms = tree.args if tree.op == "+" else [tree]
    return found if any(map(_is_fraction, terms)) else found + _polynomial_traits(tree)


def _with_denominators(node: Formula) -> Formula:
    """The formula with each negative power written as a fraction."""
    args = tuple(map(_with_denominators, node.args))
    if node.op == "^" and args[1].op == "-" and not args[1].variables:
        base, exponent = args[0], args[1].args[0]
        return quotient(Formula("number", text="1"), base if exponent.number == 1 else Formula("^", (base, exponent)))
    return product(list(args)) if node.op == "*" else Formula(node.op, args, node.text)


def _polynomial_traits(tree: Formula) -> Counter[str]:
    found = Counter[str]()
    factors = [factor for factor in tree.factors if not _is_coefficient(factor)]
    if _has_bracket(tree):
        scaled = len(factors) < len(tree.factors) or tree.op == "-"
        found["brackets"] = len(factors) > 1 or factors[0].op == "^"
        found["number before brackets"] = scaled and not _coefficients(tree)[1]
    for factor in factors:
        base, power = as_power(factor)
        if base.op == "+" and base.variables:
            found["unfactored"] += (_degree(base) - 1) * power + any(_is_fraction(term) for term in base.args)
            found["common factor"] += _content(base) > 1 and not any(map(_has_bracket, base.args))
    distinct = {factor.key: factor for factor in factors}.values()
    found["variables"] = sum(node.op == "symbol" and bool(node.variables) for one in distinct for node in one.walk())
    return found


def _is_minus_one_times(node: Formula) -> bool:
    """Whether a product is like `-1(x-2)(x-3)`, which is how some books factor."""
    return node.args[0].number == 1 and all(as_power(factor)[0].op == "+" for factor in node.args[1:])


def uncancelled(node: Formula) -> int:
    """How many of a product's numbers and factors could be merged or cancelled."""
    above, below = _coefficients(node)
    steps = max(0, len(above) - 1) + max(0, len(below) - 1) + (1 in below)
    steps += 1 in above and not any(factor.op == "/" for factor in node.args)
    top = math.prod(_content(factor) for factor in node.args if factor.op != "/")
    steps += math.gcd(top, math.prod(_content(factor.args[0]) for factor in node.args if factor.op == "/")) > 1
    others = {factor.key if factor.op == "+" else at: factor for at, factor in enumerate(node.args)}.values()
    bases = [as_power(one.args[0] if one.op == "/" else one)[0].key for one in others if not _is_coefficient(one)]
    return steps + len(bases) - len(set(bases))


def _is_rational(node: Formula) -> bool:
    if all(part.op in (*ARITHMETIC, "!", "binom") or (part.op == "^" and not is_root(part)) for part in node.walk()):
        return True
    if node.value is None or abs(node.value) > 1e4 or abs(node.value.imag) > 1e-12 or 1e-14 < abs(node.value) < 1e-4:
        return False
    return abs(Fraction(node.value.real).limit_denominator(100) - node.value.real) < 1e-11


def is_root(node: Formula) -> bool:
    if node.op != "^" or node.args[1].variables or node.args[1].value is None:
        return node.op == "root"
    return not node.args[1].value.real.is_integer()


def _has_bracket(term: Formula) -> bool:
    """Whether a term could be multiplied out."""
    if term.op == "+" or _is_fraction(term):
        return False
    return any(as_power(factor)[0].op == "+" for factor in term.factors)


def _is_fraction(term: Formula) -> bool:
    return any(factor.op == "/" and not _is_coefficient(factor) for factor in term.factors)


def as_power(node: Formula) -> tuple[Formula, int]:
    return (node.args[0], power) if node.op == "^" and (power := _whole(node.args[1])) else (node, 1)


def _is_coefficient(factor: Formula) -> bool:
    return (factor.args[0] if factor.op == "/" else factor).op == "number"


def _coefficients(node: Formula) -> tuple[list[Fraction | None], list[Fraction | None]]:
    """The numbers that multiply a term, and those that divide it."""
    numbers = [factor for factor in node.factors if _is_coefficient(factor)]
    return [one.number for one in numbers if not one.args], [one.args[0].number for one in numbers if one.args]


def _content(node: Formula) -> int:
    """Return the whole number that can visibly be factored out, such as 3 for `3x+6`."""
    if node.op == "+":
        return math.gcd(*map(_content, node.args))
    return math.prod(_whole(factor) or 1 for factor in node.factors)


def _degree(node: Formula) -> int:
    """The degree as written, of numerator and denominator together. A function of a variable counts as a variable."""
    if not node.variables:
        return 0
    if node.op in ("+", "-", "/", "*"):
        return (sum if node.op == "*" else max)(map(_degree, node.args))
    base, power = as_power(node)
    return power * _degree(base) if base is not node else 1


def _size(node: Formula) -> int:
    """Return a measure that grows with a formula's length and with the size of its numbers."""
    return sum(1 if part.number is None else part.number.numerator * part.number.denominator for part in node.walk())


def _whole(node: Formula) -> int:
    """The value of a whole number, and 0 for anything else."""
    return int(node.number) if node.number is not None and node.number.denominator == 1 else 0
