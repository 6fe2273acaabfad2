import random
import subprocess
import sys
from fractions import Fraction

import pytest

from rltasks.scoring.math import quick_verdict, same_math
from rltasks.scoring.math.estimate import clearly_differ


def pairs(table):
    """Lines of `gold | answer | answer ...`."""
    lines = [line.strip().split(" | ") for line in table.strip().splitlines()]
    return [(gold, answer) for gold, *answers in lines for answer in answers]


RIGHT_WITHOUT_ALGEBRA = r"""
1000 | 1,000 | 1\,000 | 1 000 | 1{,}000 | 1e3 | 1000.0 | 10^3 | 1\times 10^{3} | 1 thousand | \$1,000 | $1000 | +1000
025 | 25 | x = 25 | 25 eggs | 25\text{ cm}^2 | 25 cm² | The answer is 25
025 | 25^\circ | 25% | 25 miles per hour | area = 25
10,\!080 | 10080 | 10,080
11,\! 111,\! 111,\! 100 | 11111111100
\$32,\!348 | 32348 | 32,348 dollars
-5 | −5 | -\$5 | -\frac{10}{2} | - 5
\frac{3}{2} | 1.5 | 3/2 | \dfrac32 | 1\frac{1}{2} | 1 1/2 | 1½ | \frac{-3}{-2} | 150\%
\frac 13 | 0.333333 | 0.\overline{3} | \tfrac{1}{3}
0.3333333333333333 | 1/3
\frac{270}7\text{ degrees} | \frac{270}{7} | \frac{270}{7}^\circ
90^\circ | 90 | 90° | 90^{\circ} | 90 degrees | 90\degree
5\text{ cm} | 5 | 5cm | 5 centimeters | 5\,\mathrm{cm}
2\text{ m} | 2 m | 2 meters
15\mbox{ cm}^2 | 15 | 15 square centimeters
60\text{ mph} | 60 miles per hour | 60 mi/h
50\% | 50 | 0.5 | 50 percent | \frac12
5000000 | 5\text{ million} | 5 \cdot 10^6
.0000672 | 6.72\times10^{-5} | 6.72e-5
\text{Evelyn} | Evelyn | evelyn | \textbf{Evelyn}
Yes | yes | \text{Yes} | True
\text{(C)} | C | (C) | \text{C}
New York, NY | new york,NY
52_8 | 52_{8}
4:30 \text{ p.m.} | 4:30 | 4:30 PM | 04:30\text{ pm}
\sqrt{2} | √2 | \sqrt2 | sqrt(2) | $\sqrt{2}$
1000\pi | 1,000\pi
288 \pi | 288π | 288pi | 288\pi \text{ cubic units}
\left( 3, \frac{\pi}{2} \right) | (3,\dfrac{\pi}{2})
x=5 | 5 | x = 5
x^2+1 | x² + 1 | x**2 + 1
xy | yx
12^{\mathrm{th}}\text{ grade} | 12 | 12th grade
"""
WRONG_WITHOUT_ALGEBRA = r"""
4 | -4 | 4.01 | The answer is not 4 | so far we have 2+2 and then 4 | 4 is wrong | 4\text{ or more} | 4 squared | 2+2
5 | 5\text{ million} | 5 thousand | 5 thirds
0.0000001 | 0.0000002 | 0
10^{-20} | 2\times 10^{-20} | 0
100000000000000000001 | 100000000000000000000 | 1e20
\frac13 | 0.33 | 0.3333 | 0.333335
0.3333333 | 0.333333
0.5 | 0.5\% | 0.5000001
\frac12 | 0.499999 | 0.5000001
5\text{ cm} | 5\text{ km} | 5\text{ cm}^2 | 5 inches
\$5 | 5 cents
30^\circ | 30 \text{ radians}
4:30\text{ p.m.} | 4:30 a.m. | 2:15 | 2/15
abc | cba
\text{east} | seat | west
No | on | Yes
cat, dog | act, god
52_8 | 52_9 | 42 | 52
40 | 40_9
2024-01-05 | 2024-05-01
3-1 | 2
B2 | 2B
4 July | 4
3\sqrt{13} | 3\sqrt{14} | 11 | x^2+1 | (1,2)
(6,31,-1) | (6,31,1) | 6
"""
RIGHT_BY_ALGEBRA = r"""
1024 | 2^{10} | f(2)=1024 | a+b=1024 | 4^5 | x = 2^{10} | 2^{10} = 1024
6 | \binom{4}{2} | 3! | \sqrt{36} | \log_2 64
1 | (\sqrt2+1)(\sqrt2-1) | \sin^2 x+\cos^2 x | \sin 90^\circ
2\sqrt{3} | \sqrt{12} | 2*sqrt(3) | \frac{6}{\sqrt3} | 3.464102
\pi | 3.141593 | 3.14159265
\frac{\sqrt{3}}{3} | \frac{1}{\sqrt{3}} | \tan\frac{\pi}{6}
\frac{1}{2^{99}} | 2^{-99}
10^{100}+1 | 1+100^{50}
6 - 5i | -5i+6 | 6+\frac{5}{i}
(a+5)(b+2) | ab+2a+5b+10 | (b+2)(a+5)
\cot x | \frac{\cos x}{\sin x} | \cot(x)
2k+2 | 2(k+1)
x^2+x | x(x+1)
2x | \frac{4}{2}x | 4x/2
\pi r^2 | r^2\pi | \pi(r)^2
1000\pi | \pi\cdot 10^3
-2 | \sqrt[3]{-8}
2i | \sqrt{-4}
1+e^{2} | e^2+1 | e\cdot e+1
abc+1 | 1+abc
2e^{x} | e^x\cdot 2
1,-2 | -2, 1 | \{1,-2\} | 1 \text{ and } -2 | x=1 or x=-2
1 \pm \sqrt{19} | 1+\sqrt{19}, 1-\sqrt{19}
(6,31,-1) | (6, 31, -1.0) | 6, 31, -1
\left( \frac{3}{2}, -13 \right) | (1.5,-13) | (1\frac12, -13)
(3,4] | (3, 4.0] | 3 < x \le 4 | x \in (3,4]
(2,\infty) | (2, +\infty) | x > 2
(-\infty,0)\cup(1,\infty) | (1,∞) ∪ (-∞,0)
5x - 7y + 11z + 4 = 0 | 5x-7y+11z=-4 | -5x+7y-11z-4=0
y=2x+3 | y = 3+2x | 2x+3
\begin{pmatrix} -1/3 \\ 2/3 \\ 5/3 \end{pmatrix} | \begin{bmatrix}-\frac13\\ \frac23\\ \frac53\end{bmatrix}
\begin{pmatrix} 1 \\ 2 \\ 3 \end{pmatrix} | (1,2,3)
\begin{pmatrix} -1 & 0 \\ 0 & -1 \end{pmatrix} | -\begin{pmatrix} 1 & 0 \\ 0 & 1 \end{pmatrix}
5, 600 | 600, 5
(1, 200) | (1.0,200)
0.5 | (1/2)
3:4 | \frac34
"""
WRONG_BY_ALGEBRA = r"""
4 | 5=4 | 2x+1=4 | x=5=4 | 3, 4 | \pm 4 | 4 or 5 | 4x | x>4 | x \ne 4 | \int_0^4 1 dx | \frac{0}{0} | 1 3 | not 4 | \{
2 | 2m | 2 m | 2i | 2\pi | 2\text{i} | 2 xyz | 2k
5 | 2(3) | 5! | 5\text{ or }6 \text{ apples}
5600 | 5, 600 | 5 or 600
1200 | (1, 200)
\frac{1}{2^{99}} | \frac{1}{2^{98}} | 0
\frac{\pi}{10^{400}} | \frac{2\pi}{10^{400}} | \frac{e}{10^{400}}
(1,2^{-99}) | (1,2^{-98})
(10^{-9}\pi,1,1) | (0,1,1)
10^{100}+1 | 10^{100}
\pi | 3.14 | \frac{22}{7} | 3.141599
x^2+1 | x^2-1 | y^2+1
R+r | 2r
\sqrt{x^2} | x
(3,4] | (3,4) | [3,4] | [3,4)
(3,4) | (4,3) | 4,3 | [3,4]
1,-2 | 1 | (-2,1) | 1,-2,3
x=5 | y=5
5x - 7y + 11z + 4 = 0 | 0 | 0=0 | x=x | 5x-7y+11z=4
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} | \begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix} | 1
"""


@pytest.mark.parametrize(
    ("table", "verdict"), [(RIGHT_WITHOUT_ALGEBRA, True), (WRONG_WITHOUT_ALGEBRA, False)], ids=["right", "wrong"]
)
def test_verdicts_that_need_no_algebra(table, verdict):
    assert [(gold, answer) for gold, answer in pairs(table) if quick_verdict(answer, gold) is not verdict] == []


@pytest.mark.parametrize(
    ("table", "verdict"), [(RIGHT_BY_ALGEBRA, True), (WRONG_BY_ALGEBRA, False)], ids=["right", "wrong"]
)
def test_verdicts_by_algebra(table, verdict):
    assert [(gold, answer) for gold, answer in pairs(table) if same_math(answer, gold) is not verdict] == []


@pytest.mark.parametrize(
    ("question", "gold", "answer", "verdict"),
    [
        (r"Simplify $\dfrac{6}{8}$.", r"\frac34", r"\frac{6}{8}", False),
        ("What share is red?", r"\frac34", r"\frac{6}{8}", True),
        (r"Which is larger, $\frac12$ or $\frac13$?", "0.5", r"\frac12", True),
        ("What is $2^{10}$?", "1024", "2^{10}", False),
        ("What is 17 * 23?", "391", "23*17", False),
        ("Factor $x^2 - 1$.", "(x-1)(x+1)", "x^2-1", False),
        ("Factor $x^2 - 1$.", "(x-1)(x+1)", "(x+1)(x-1)", True),
        ("Add them, and answer in base $8$.", "52_8", "52", True),
        ("Sort 3, 1, 2.", "1, 2, 3", "3, 1, 2", False),
        ("Sort 3, 1, 2.", "1, 2, 3", "[1, 2, 3]", True),
        ("List the roots in any order.", "1, 2, 3", "3, 1, 2", True),
        ("Find the ratio.", "1:10", r"\frac{1}{10}", True),
    ],
)
def test_the_question_decides_what_counts(question, gold, answer, verdict):
    assert same_math(answer, gold, question) is verdict


def test_spellings_of_a_rational_agree_exactly_when_the_values_do():
    rng = random.Random(0)
    forms = ["{p}/{q}", r"\frac{{{p}}}{{{q}}}", r"$\dfrac{{{p}}}{{{q}}}$", r"\frac{{{p}}}{{{q}}}\text{{ cm}}"]
    for _ in range(2000):
        scale = 10 ** rng.choice([0, 0, 30])
        terms = [(rng.randint(-4, 4), rng.randint(1, 4) * scale) for _ in range(2)]
        answer, gold = (rng.choice(forms).format(p=p, q=q) for p, q in terms)
        assert quick_verdict(answer, gold) is (Fraction(*terms[0]) == Fraction(*terms[1])), (answer, gold)


def formula(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "2", "7", "0.5", "\\pi ", "i", "10^{20}"])
    form = rng.choice(["A+B", "A-(B)", "(A)(B)", "(A)\\cdot(B)", "\\frac{A}{B}", "(A)^{2}", "(A)/(B)", "\\sqrt{A}"])
    return form.replace("A", formula(rng, depth - 1)).replace("B", formula(rng, rng.randrange(depth)))


def test_an_estimate_never_refutes_an_identity():
    rng = random.Random(0)
    refuted = 0
    for _ in range(1000):
        a, b = formula(rng, 2), formula(rng, 2)
        assert not clearly_differ(f"(({a})+({b}))^2", f"({a})^2+2({a})({b})+({b})^2"), (a, b)
        assert not clearly_differ(f"(({a})+({b}))-({b})", f"({a})+0"), (a, b)
        refuted += clearly_differ(f"2({a})", f"3({a})")
    assert refuted > 700


PIECES = r"""
1 25 1,000 0.5 1e3 01,000 1E5 x y e i d f( ( ) [ ] { } \{ \} , ; = < + - * / ^ _ ! % | ' . \frac \sqrt \text{ \pi
\infty \in \cup \approx \mathbb{R} \gcd( \sin \log \frac{d \overline{ \begin{pmatrix} \end{pmatrix} & \\ cm ° $ ² ٣
"""
CODE = ["__import__('os').getpid()", r"\text{__import__('os')}", "f(1,000)", r"\frac{d1,000}{dx}", "1+2*3", "2**x"]


def test_no_text_is_evaluated_and_no_text_raises(monkeypatch):
    import sympy.parsing.sympy_parser

    same_math("x+1", r"\sin x")  # sympy's own lazy imports parse constants
    evaluated = []
    monkeypatch.setattr(sympy.parsing.sympy_parser, "eval_expr", lambda code, *_: evaluated.append(code))
    rng = random.Random(0)
    soup = ["".join(rng.choices(PIECES.split(), k=rng.randint(1, 7))) for _ in range(1500)]
    for answer in [*CODE, *soup]:
        assert same_math(answer, rng.choice(["x+17", "(3,4]", "17", "y=17x"])) is False, answer
    assert evaluated == []


def test_numbers_and_respellings_do_not_import_sympy():
    code = (
        "import sys; from rltasks.scoring.math import same_math\n"
        "assert same_math('1,000', '1e3') and same_math('x + 1', 'x+1') and not same_math('1/3', '0.5')\n"
        "assert 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
