"""The LaTeX normaliser, and that every kind of scorer reads the same commands through it."""

import pytest

from rltasks.scoring.expressions import exact_value, parse_expression
from rltasks.scoring.latex import canonical_math, plain_text, strip_layout
from rltasks.scoring.math import same_math
from rltasks.scoring.restating import bare_forms


@pytest.mark.parametrize(
    ("normalise", "text", "result"),
    [
        (strip_layout, r"\left(\dfrac{1}{2}\right)\times\mathrm{e}", r"(\frac{1}{2} )\cdot e"),
        (strip_layout, r"10,\!080\,\text{legs}", "10,080 legs"),
        (strip_layout, r"\leftarrow \\rm $a$ −", r"\leftarrow \\rm $a$ −"),
        (plain_text, r"$\text{\#A}\texttt{B}$ − x²", "#AB - x^{2}"),
        (plain_text, r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", "1 2\n3 4"),
        (canonical_math, r"√2 ≤ sqrt(3) \leq \tfrac12", r"\sqrt{2} \le \sqrt{3} \le \frac{1}{2}"),
        (canonical_math, r"\$5, 90^\circ, 2\mbox{ cm}", r"¤5, 90°, 2\text{ cm}"),
    ],
)
def test_each_form(normalise, text, result):
    assert normalise(text).strip().replace("  ", " ") == result


@pytest.mark.parametrize("form", [r"\mbox{N}", r"\mathtt{N}", r"\displaystyle N", r"\!N\quad", r"{\bf N}"])
def test_layout_is_ignored_by_every_reader(form):
    text = form.replace("N", "12")
    assert same_math(text, "12") and not same_math(text, "13")
    assert exact_value(parse_expression(text)) == 12
    assert plain_text(text).strip("{ }") == "12"
    assert [bare.strip("{ }") for bare in bare_forms(f"total = {text}", "How many?")] == ["12"]
