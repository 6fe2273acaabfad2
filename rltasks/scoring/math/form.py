"""Detecting an answer that has the right value but leaves the work undone.

In "Factor x^2-1", the question's own formula has the right value. In such an exercise, the reference shows what was
asked: whatever it got rid of, the answer must have got rid of too. In other problems any form is accepted, except
unfinished arithmetic.
"""

from collections import Counter

from rltasks.scoring.math.arithmetic import is_ratio, leaves_arithmetic
from rltasks.scoring.math.parser import parse
from rltasks.scoring.math.question import QuestionMath, read_question
from rltasks.scoring.math.traits import as_power, joined_sets, notation_of, steps_left, traits, uncomputed
from rltasks.scoring.math.tree import GROUPS, RELATIONS, Formula, close, sample


def is_unfinished(answer: str, gold: str, question: str) -> bool:
    """Whether the answer leaves work undone. Both formulas are in compact notation, and assumed equal."""
    given, wanted, asked = parse(answer), parse(gold), read_question(question)
    if given.op == "deep" or wanted.op == "deep":
        return wanted.op != "deep"
    if given.op in RELATIONS and _always_holds(wanted):  # any true statement, such as `1=1`, is equivalent to it
        return given.key != wanted.key and not _ends_alike(given, wanted, asked)
    if given.op == wanted.op == "=" and not _name_alike(given, wanted):
        return _restates(given, wanted, asked)
    if any(node.op in ("<", "\\ne") and not _is_solved(node) for node in given.walk()):
        return _restates(given, wanted, asked) or (len(given.variables) == 1 and _is_solved(wanted))
    if asked.only and _converts(asked.only, wanted) and _has_inequality(given) != _has_inequality(wanted):
        return True
    if joined_sets(given) > joined_sets(wanted) and not wanted.variables:
        return True
    results = [ways[0] for ways in _results(wanted)]
    keys = {one.key for one in results}
    for ways in _results(given):
        if ways[0].key in keys and not notation_of(ways[0]):
            continue
        counterpart = next((one for one in results if len(results) == 1 or close(one.value, ways[0].value)), None)
        if all(_is_undone(way, counterpart or wanted, asked) for way in ways):
            return True
        if not counterpart and min(map(steps_left, ways)) > steps_left(wanted):
            return True
    return False


def reorders(gold: str, question: str) -> bool:
    """Whether the reference rearranges a list from the question, in which case its order matters."""
    keys = [item.key for item in parse(gold).args]
    lists = ([item.key for item in node.args] for node in read_question(question).formulas if node.op in GROUPS)
    return any(listed != keys and sorted(listed) == sorted(keys) for listed in lists)


def result_of(gold: str, question: str) -> str:
    """Return the last side of a reference such as `\\cos\\pi=-1`, unless the question already has that side."""
    tree = parse(gold)
    if tree.op != "=" or not close(tree.args[0].value, tree.args[-1].value):
        return gold
    return gold if read_question(question).holds(tree.args[-1]) else gold.rpartition("=")[2]


def _always_holds(tree: Formula) -> bool:
    if tree.op not in ("=", "<"):
        return False
    return not tree.variables or close(tree.args[0].value, tree.args[-1].value)


def _ends_alike(given: Formula, wanted: Formula, asked: QuestionMath) -> bool:
    pairs = list(zip(given.args, wanted.args, strict=False))
    same = len(given.args) == len(wanted.args) and all(close(one.value, other.value) for one, other in pairs)
    return same and not any(_is_undone(one, other, asked) or traits(one) != traits(other) for one, other in pairs)


def _results(tree: Formula) -> list[list[Formula]]:
    """List the values that a statement gives, such as a range's bounds. Each comes with all its written forms."""
    if tree.op == "=":
        if (last := tree.args[-1]).op in GROUPS:
            return _results(last)
        return [[last, *(side for side in tree.args[:-1] if close(side.value, last.value))]]
    if tree.op in GROUPS or tree.op in RELATIONS:
        return [ways for arg in tree.args for ways in _results(arg)]
    return [[tree]]


def _is_undone(given: Formula, wanted: Formula, asked: QuestionMath) -> bool:
    if given.op == "symbol" or _same_form(given, wanted):
        return False
    if leaves_arithmetic(given, wanted, asked):
        return True
    unknown = (node for node in asked.formulas if node.value is None and node.op not in GROUPS + RELATIONS)
    if given.value is None and any(node.args and _copies(given, node, wanted) for node in unknown):
        return True  # such as a product of matrices
    values = (wanted.value, given.value)  # padding such as `+10^{30}-10^{30}` spoils the answer's
    sources = [node for node in asked.formulas if any(close(node.value, value) for value in values)]
    sources = sources or [node for node in asked.combinations if close(node.value, wanted.value)]
    return any(_falls_short(given, wanted, source, asked) for source in sources)


def _falls_short(given: Formula, wanted: Formula, source: Formula, asked: QuestionMath) -> bool:
    """Whether the answer keeps a feature of the question's formula, `source`, that the reference removed."""
    if _same_form(source, wanted):
        return False
    if notation_of(source) and not steps_left(source):
        if notation_of(wanted):  # from one notation to another, unless the number is in the question by chance
            if asked.only is None or asked.only.key != source.key:
                return False
            either = {"decimal", "fraction"} if "times" in str(notation_of(source)) else set()
            alike = notation_of(given) == notation_of(wanted) or {notation_of(given), notation_of(wanted)} == either
            return not alike or steps_left(given) > steps_left(wanted)
        if uncomputed(wanted):  # such as a product of primes
            return _bases(given) != _bases(wanted)
    if is_ratio(given) and not any(node.op == "/" for node in source.walk()):  # the work is done, if untidily
        return False
    if steps_left(given) > steps_left(wanted) or _copies(given, source, wanted):
        return True
    before, after, left = traits(source), traits(wanted), traits(given)
    if left["unclear"] > after["unclear"]:
        return True
    return any(before[trait] > after[trait] < left[trait] for trait in left)


def _restates(given: Formula, wanted: Formula, asked: QuestionMath) -> bool:
    """Whether an equation or inequality is one of the question's, and not yet in the reference's form."""
    relations = [node for node in asked.formulas if node.op in RELATIONS and node.key != wanted.key]
    solved = wanted.op == "=" and wanted.args[0].op == "symbol" and _is_solved(wanted)
    for source in relations:
        if solved and wanted.args[0].text in source.variables and wanted.args[-1].value is not None:
            point = {wanted.args[0].text: wanted.args[-1].value}
            if source.op == "=" and close(source.args[0].value_at(point), source.args[-1].value_at(point)):
                return wanted.args[0].key != given.args[-1].key or _is_undone(given.args[0], wanted.args[-1], asked)
        if close(slope := _slope(source), _slope(given)) or close(slope, _slope(wanted)):
            if (_is_solved(wanted) and not _is_solved(given)) or _falls_short(given, wanted, source, asked):
                return True
        elif _slope(given) is None and _copies(given, source, wanted):
            return True
    return False


def _slope(relation: Formula) -> complex | None:
    """Compute a fingerprint of a relation that is unchanged when terms change sides or both sides are scaled."""
    if relation.op not in RELATIONS or not relation.variables:
        return None
    gaps = []
    for point in ({}, {name: sample(name) ** 2 for name in relation.variables}):
        left, right = relation.args[0].value_at(point), relation.args[1].value_at(point)
        if left is None or right is None or close(left, right):
            return None
        gaps.append(left - right)
    return gaps[0] / gaps[1]


def _is_solved(tree: Formula) -> bool:
    """Whether each relation in a statement has a variable alone on one side, and nowhere else."""
    return all(
        any(side.op == "symbol" and sum(side.text in other.variables for other in node.args) == 1 for side in node.args)
        for node in tree.walk()
        if node.op in RELATIONS
    )


def _same_form(one: Formula, other: Formula) -> bool:
    return one.key == other.key and notation_of(one) == notation_of(other)


def _name_alike(given: Formula, wanted: Formula) -> bool:
    """Whether two equations give a value to the same name, such as `y`, `AB` or `f(2)`."""
    name = given.args[0]
    if name.key != wanted.args[0].key or name.op == "-" or any(factor.args for factor in name.factors):
        return False
    return name.factors[0].op == "symbol" and name.factors[0].text not in given.args[-1].variables


def _converts(source: Formula, wanted: Formula) -> bool:
    """Whether the reference is the question's inequality as an interval, or its interval as an inequality."""
    bounds = [{node.key for node in tree.walk() if node.op == "number"} for tree in (source, wanted)]
    ranges = all(tree.op in (*GROUPS, "<", "\\ne") and _is_solved(tree) for tree in (source, wanted))
    return ranges and bounds[0] == bounds[1] and _has_inequality(source) != _has_inequality(wanted)


def _has_inequality(tree: Formula) -> bool:
    return any(node.op in ("<", "\\ne") for node in tree.walk())


def _copies(given: Formula, source: Formula, wanted: Formula) -> bool:
    """Whether an answer holds all of the question's formula, in any order, where the reference doesn't."""
    pieces = _pieces(source)
    return pieces <= _pieces(given) and (not pieces <= _pieces(wanted) or given.key == source.key != wanted.key)


def _pieces(tree: Formula) -> Counter[tuple[str, str]]:
    return Counter((node.op, arg.op if arg.args else arg.key) for node in tree.walk() for arg in node.args)


def _bases(tree: Formula) -> Counter[str]:
    """Count the factors of a product, so that `2^3` counts as three 2s."""
    bases = Counter[str]()
    for factor in tree.factors:
        base, power = as_power(factor)
        bases[base.key] += power
    return bases
