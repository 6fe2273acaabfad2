"""Answers whose verdict depends on the question. The verdicts in cases.txt are model-labelled."""

import random
from pathlib import Path

import pytest

from rltasks.scoring.math import quick_verdict, same_math


def cases(table):
    """Paragraphs of a question, `= reference`, `+ right | right` and `- wrong | wrong`."""
    for paragraph in table.strip().split("\n\n"):
        question, gold, *rest = paragraph.splitlines()
        verdicts = {answer: line[0] == "+" for line in rest for answer in line[2:].split(" | ")}
        yield pytest.param(question, gold[2:], verdicts, id=question[:50])


CASES = list(cases(Path(__file__).with_name("cases.txt").read_text(encoding="utf-8")))


@pytest.mark.parametrize(("question", "gold", "verdicts"), CASES)
def test_the_question_decides_what_counts(question, gold, verdicts):
    assert [answer for answer, verdict in verdicts.items() if same_math(answer, gold, question) is not verdict] == []


PADDINGS = r"""
(Q) | [Q] | {Q} | (Q)+0 | 1(Q) | \frac{Q}{1} | (Q)^1 | -(-(Q)) | (Q)+x-x | \frac{3(Q)}{3} | (Q)+10^{30}-10^{30} | y=Q
(Q)\cdot\frac{x+7}{x+7} | \sqrt[3]{(Q)^3} | \ln e^{Q} | (Q)\cos0 | 2(Q)-(Q) | Q=Q | Q, Q | \frac{1}{\frac{1}{Q}}
"""


def exercise(rng):
    """A formula to rewrite, and its result."""
    a, b, c = rng.sample(range(2, 12), 3)
    prime = rng.choice([2, 3, 5, 7])
    expanded, factored = f"x^2+{a + b}x+{a * b}", f"(x+{a})(x+{b})"
    return rng.choice(
        [
            (expanded, factored),
            (factored, expanded),
            (f"{a}^{{{b}}}-{c}", str(a**b - c)),
            (rf"\sqrt{{{a * a * prime}}}", rf"{a}\sqrt{{{prime}}}"),
            (rf"\frac{{{expanded}}}{{x+{a}}}", f"x+{b}"),
            (f"{a}x+{b}x-{c}", f"{a + b}x-{c}"),
            (rf"\log_{{{a}}}{a**3}", "3"),
            (f"({a}+i)({b}+i)", f"{a * b - 1}+{a + b}i"),
        ]
    )


def test_no_disguise_of_the_question_is_paid_whatever_its_words():
    rng = random.Random(0)
    paddings = PADDINGS.strip().replace("\n", " | ").split(" | ")
    for _ in range(300):
        formula, result = exercise(rng)
        question = rng.choice(["Work on $F$.", "F", "Try this: F = ?", r"Berechne \[F\]"]).replace("F", formula)
        answer = rng.choice(paddings).replace("Q", rng.choice([formula, *paddings[:10]]).replace("Q", formula))
        assert not same_math(answer, result, question), (question, answer)
        assert quick_verdict(f"{formula}={result}", result, question) is not False, (question, result)


def test_no_mangled_text_raises():
    rng = random.Random(0)
    soup = r"0 1e999 ( ) { } [ | ^ _ ! , = < \pm \frac \sqrt \approx \cup \log .\overline{3} :00 pm m ° %"
    pieces = soup.split()

    def mangled(text):
        for _ in range(rng.randint(0, 3)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(pieces) * rng.choice([0, 1, 1, 1, 80]) + text[at + rng.randint(0, 2) :]
        return text

    verdicts = set()
    for case in rng.choices(CASES, k=2000):
        question, gold, answers = case.values
        verdicts.add(quick_verdict(mangled(rng.choice(list(answers))), mangled(gold), mangled(question)))
    assert verdicts == {True, False, None}
