"""Detecting an answer that stops before its arithmetic is done, such as `999+1`."""

from rltasks.scoring.math.question import QuestionMath
from rltasks.scoring.math.traits import ALGEBRA, ARITHMETIC, is_root, notation_of, uncancelled, uncomputed
from rltasks.scoring.math.tree import Formula


def leaves_arithmetic(given: Formula, wanted: Formula, asked: QuestionMath) -> bool:
    """Whether numbers are left to add or multiply, or the question's numbers are only put into a formula."""
    if uncomputed(wanted):
        return False
    if notation_of(wanted):
        parts = [given]
    elif any(node.op not in ALGEBRA for node in wanted.walk()):
        parts = uncomputed(given)
    else:
        parts = uncomputed(given) + [node for node in given.walk() if node.op not in ALGEBRA and not node.variables]
        copied = {node.key for node in asked.formulas if node.op == "+" and not node.variables}
        if _powers_of(copied, given) > _powers_of(copied, wanted):
            return True
    return any(_is_step(part, asked) for part in parts)


def _is_step(node: Formula, asked: QuestionMath) -> bool:
    """Whether a formula holds plain arithmetic, or an operation on numbers that are mostly the question's."""
    if not node.args or notation_of(node):
        return node.minuses > 1 and node.unsigned.op == "number"
    numbers = _operands(node) - {"0", "1"} or _operands(node)
    copied = len(numbers & asked.numbers)
    if all(part.op in ARITHMETIC for part in node.walk()):
        return bool(copied) or not is_ratio(node)
    if 2 * copied > len(numbers) or (node.unsigned.op == "*" and uncancelled(node.unsigned)):
        return True
    return any(_is_step(part, asked) for arg in node.args for part in uncomputed(arg))


def _operands(node: Formula) -> set[str]:
    """Collect a formula's numbers, except those that a question says in words: "squared", "the square root"."""
    if node.op == "number":
        return {node.key}
    spoken = is_root(node) or (node.op == "^" and node.args[1].key in ("2", "3"))
    return set[str]().union(*map(_operands, node.args[:1] if spoken else node.args))


def _powers_of(keys: set[str], tree: Formula) -> int:
    return sum(node.op == "^" and node.args[0].key in keys for node in tree.walk())


def is_ratio(node: Formula) -> bool:
    """Whether the formula is one number divided by another."""
    return [part.op for factor in node.factors for part in factor.walk()] == ["number", "/", "number"]
