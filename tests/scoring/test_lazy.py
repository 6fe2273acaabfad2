"""Lazy policies: what they answer, and what counts as chance."""

import random

import pytest

from rltasks.scoring.lazy import CONSTANT, FILLED, LazyPolicies, LazyPolicy
from rltasks.scoring.lazy.parts import bare
from rltasks.scoring.shares import share_range


def policies_of(make, count=100):
    rng = random.Random(0)
    return LazyPolicies(*zip(*(make(rng) for _ in range(count)), strict=True))


@pytest.mark.parametrize(
    ("question", "answer", "policy"),
    [
        ("What is 1,200 + 0?", "1200.0", "copying the first number"),
        ("The LCM of 8, 24, 6 and 2?", "24", "copying the largest number"),
        ('Reverse "level up" now.', "Level up", "copying the first quotation"),
        ("Sort [1, 2, 3] for me.", "1 2 3", "copying the last list"),
        ("If $y=1$, simplify $6-5x+x^2$ for $x$.", "6-5x+x^2", "copying the longest formula"),
        ("Expand 3*x + 1 as far as you can.", "3*x + 1", "copying the longest formula"),
        ("Undo the shift: go on now. Give the text only.", "go on now", "copying the last text after a colon"),
        ("Rotate the grid.\n1 2\n3 4\nUse the same layout.", "[[1, 2], [3, 4]]", "copying the last grid"),
        ("Fill it in.\n\nxxo\nx?x\n?xx", "xxo\nxxx\nxxx", "filling the holes with the commonest symbol"),
        ("Fill it in.\n\n0 0 1\n0 _ 0", "0 0 1\n0 1 0", "filling the holes with the rarest symbol"),
        ("Run a step.\n[[0,1],\n [0,0]].", "[[0,0],[0,0]]", "filling the whole grid with its commonest symbol"),
    ],
)
def test_a_copy_is_recognised_in_any_spelling(question, answer, policy):
    assert policy in map(str, LazyPolicies([], []).winners(question, answer))


def test_a_worked_answer_is_only_a_constant():
    assert LazyPolicies([], []).winners("What is 12 + 30?", "42") == {LazyPolicy(CONSTANT, "42")}


def test_bare_keeps_different_answers_apart():
    assert bare("-0.0") == bare("0") and bare("1e3") == bare("1,000.") == "1000"
    assert len(set(map(bare, ["[]", "{}", "-1", "1", "1 0", "10", "0.1", "1/2", "9" * 40, "9" * 39 + "8"]))) == 10


def test_lines_that_every_question_has_are_not_copied():
    def make(rng):
        return f"Round to 3 places, as in 0.125.\nHalve {rng.randrange(1000)}.\nGive 1 number.", "0"

    copies = policies_of(make).copies("Round to 3 places, as in 0.125.\nHalve 77.\nGive 1 number.")
    assert {text for policy, text in copies.items() if policy.kind == "number"} == {"77"}


def test_chance_is_one_in_the_number_of_answers_or_options():
    def larger(rng):
        numbers = rng.sample(range(10**6), 4)
        return f"Which is largest: {numbers}?", str(max(numbers))

    def one_hole(rng):
        return f"Puzzle {rng.random()} is here.\nab\na?", f"ab\na{rng.choice('ab')}"

    choice = policies_of(larger)
    assert choice.chance(LazyPolicy("number", "first")) == 0.25
    assert choice.chance(LazyPolicy(CONSTANT, "0")) == 0.01
    assert LazyPolicy("number", "largest") not in choice.copies(larger(random.Random(1))[0])
    assert (
        policies_of(lambda rng: (f"Is {rng.random()} red?", rng.choice("abc"))).chance(LazyPolicy(CONSTANT, "a"))
        == 1 / 3
    )
    assert policies_of(lambda rng: (f"Is {rng.random()} red?", "no")).chance(LazyPolicy(CONSTANT, "no")) == 0.5
    assert policies_of(one_hole).chance(LazyPolicy(FILLED, "")) == 0.5


def test_any_text_can_be_a_question():
    rng = random.Random(0)
    pieces = [*"[]{}()$'\"`:?_.,|\n\n  019e-−é❔", "\\(", "\\)", "1{,}000", "1\\,000", "1e999", "word and", "\ufe0f"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(600)]
    policies = LazyPolicies(texts, texts[::-1])
    for question, answer in zip(texts, texts[::-1], strict=True):
        assert LazyPolicy(CONSTANT, bare(answer)) in policies.winners(question, answer)
        assert all(
            isinstance(text, str) for text in (policies.copies(question) | policies.disguised(question)).values()
        )


def test_a_share_is_less_sure_in_a_small_sample():
    (low, high), (lower, higher) = share_range(500, 1000, 2), share_range(5, 10, 2)
    assert lower < low < 0.5 < high < higher
    assert (round(low, 3), round(high, 3)) == (0.468, 0.532)
