"""The LaTeX normaliser that every scorer uses. It rewrites text, and never evaluates it.

One table says which commands are only layout and which are synonyms. It serves three forms of output:

- `strip_layout` removes fonts and spacing: `\\left(\\dfrac{1}{2}\\right)` becomes `(\\frac{1}{2})`.
- `plain_text` also removes `$..$`, escapes and matrices, for tasks whose answers are not mathematics.
- `canonical_math` gives each piece of mathematics one spelling: `√2` and `sqrt(2)` both become `\\sqrt{2}`.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

RewriteRule = tuple[str, str | Callable[[re.Match[str]], str]]  # the pattern and the replacement of `re.sub`

FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|pi|infty"
INEQUALITY = re.compile(r"[<>]|\\(?:le|ge|ne)(?![a-z])")

_LAYOUT = "left right big Big bigl bigr Bigl Bigr bigg displaystyle textstyle !"
_FONTS = "textbf textit textrm textnormal texttt mathrm mathbf mathit mathtt mbox"
_COMMANDS = {  # what replaces each command, which is named without its backslash
    **dict.fromkeys([",", ";", ":", " ", "quad", "qquad", "rm", "bf"], " "),
    **dict.fromkeys(_FONTS.split(), "\\text"),
    **dict.fromkeys(("dfrac", "tfrac", "cfrac"), "\\frac"),
    **dict.fromkeys(("dbinom", "tbinom"), "\\binom"),
    **dict.fromkeys(("degree", "textdegree"), "^\\circ"),
    **dict.fromkeys(("times", "ast"), "\\cdot"),
    **dict.fromkeys(("mid", "vert", "lvert", "rvert"), "|"),
    **dict.fromkeys(("leq", "leqslant"), "\\le"),
    **dict.fromkeys(("geq", "geqslant"), "\\ge"),
    "neq": "\\ne",
    "lt": "<",
    "gt": ">",
    "vee": "\\lor",
    "wedge": "\\land",
    "varnothing": "\\emptyset",
    "%": "%",
    "lbrace": "\\{",
    "rbrace": "\\}",
    "langle": "(",
    "rangle": ")",
}
_TEXT_COMMANDS = _COMMANDS | dict.fromkeys(_LAYOUT.split(), " ") | {"operatorname": "\\text"}
_MATH_COMMANDS = _COMMANDS | dict.fromkeys([*_LAYOUT.split(), "boxed", *"()[]"], "") | {"div": "/", "$": "¤"}
_MATH_SIGNS = str.maketrans(
    {
        **dict.fromkeys("×·⋅", "\\cdot "),
        **dict.fromkeys("°º", "^\\circ "),
        **dict.fromkeys("−–", "-"),
        **dict.fromkeys("÷⁄", "/"),
        "±": "\\pm ",
        "√": "\\sqrt ",
        "∛": "\\sqrt[3]",
        "’": "'",
        "≤": "\\le ",
        "≥": "\\ge ",
        "≠": "\\ne ",
        "≈": "\\approx ",
        "∪": "\\cup ",
        "∩": "\\cap ",
        "∈": "\\in ",
        "∅": "\\emptyset ",
        "ℝ": "\\mathbb{R}",
        "π": "\\pi ",
        "θ": "\\theta ",
        "∞": "\\infty ",
        **{fraction: " " + unicodedata.normalize("NFKC", fraction).replace("⁄", "/") for fraction in "½⅓⅔¼¾⅕⅛⅜⅝⅞"},
    }
)
_ARGUMENT = r"(\{[^{}]*\}|\\[a-zA-Z]+|[^\s{}\\])"
_TEXT_GROUP = re.compile(r"\\text ?\{([^{}]*+)\}")
_MATRIX = re.compile(r"\\begin\{(?:[pbB]?matrix|array)\}(?:\{[lcr|]+\})?|\\end\{(?:[pbB]?matrix|array)\}")


def rewriter(*rules: RewriteRule) -> Callable[[str], str]:
    """Make a function that applies these substitutions to a text, in order."""
    substitutions = [partial(re.compile(pattern).sub, replacement) for pattern, replacement in rules]

    def rewrite(text: str) -> str:
        for substitute in substitutions:
            text = substitute(text)
        return text

    return rewrite


def unwrap_text(text: str, padding: str = " ") -> str:
    """Replace each `\\text{...}` with its content, and put `padding` on both sides of it."""
    return _TEXT_GROUP.sub(rf"{padding}\1{padding}", text)


def strip_layout(text: str, padding: str = " ") -> str:
    """Remove fonts, spacing and bracket sizes, and replace synonyms. `padding` is as for `unwrap_text`."""
    return unwrap_text(_replace_commands(text), padding) if "\\" in text else text


def plain_text(text: str) -> str:
    """Return the text as one would type it without LaTeX. Each row of a matrix becomes a line."""
    if text.isascii() and not any(sign in text for sign in "\\$\r"):
        return text
    if _MATRIX.search(text):
        text = _MATRIX.sub("", text).replace("&", " ")
    return _remove_typesetting(_superscripts_as_powers(strip_layout(text, padding="")))


def canonical_math(text: str) -> str:
    """Rewrite mathematics in a small subset of LaTeX. Degrees become `°`, a dollar sign `¤`, and `\\text` stays."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _superscripts_as_powers(text).translate(_MATH_SIGNS)).replace("−", "-")
    return _respell_math(text).strip()


def _command_rule(commands: dict[str, str]) -> RewriteRule:
    return r"\\([a-zA-Z]+|.)", lambda command: commands.get(command[1], command[0])


def _braced(argument: str) -> str:
    return argument if argument.startswith("{") else f"{{{argument}}}"


def _conjunction(word: re.Match[str]) -> str:
    """Turn "and" or "or" into a comma or, between inequalities, into a logical operator."""
    return f"\\l{word[1] or word[2]} " if INEQUALITY.search(word.string) else ","


_replace_commands = rewriter((r",\\!", ","), _command_rule(_TEXT_COMMANDS))
_superscripts_as_powers = rewriter(("[⁻⁰¹²³⁴-⁹]+", lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}"))
_remove_typesetting = rewriter(
    (r"\r\n|\\\\", "\n"),
    (r"[\xa0\u2009\u202f]", " "),
    (r"\\([#_{}])", r"\1"),
    (r"\$([^$]++)\$", r" \1 "),
    ("[−–]", "-"),
)
_respell_math = rewriter(
    (r"(?<=\d)(?:,\\! ?|\{,\}|\\, ?|\\ )(?=\d{3}(?!\d))", ""),
    (r"(?:^|(?<=\{)(?<!\\\{))[1-9]\d{0,2}(?:,\d{3})+(?=\}| ?\\(?:pi|sqrt))", lambda m: m[0].replace(",", "")),
    (r"\\(?:left|right)\.", ""),
    (r"\\((?:[lg]e|ne)q?+|[lg]t)(?!ft|g\b|slant|wline)(?=[a-zA-Z])", r"\\\1 "),
    (rf"\\({FUNCTIONS})([a-gi-z])(?![a-zA-Z])", r"\\\1 \2"),
    _command_rule(_MATH_COMMANDS),
    (r"^(-?)(?:US)?\$(?=[^$]*$)", r"\1¤"),
    (r"[$~]", " "),
    (r"(?<=\d)\*\*(?=[\d(-])|(?<=[a-z)])\*\*(?=[\d(-])", "^"),
    (r"\*", r"\\cdot "),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    (r"(?<![\\a-zA-Z])(?:(?i:infinity)|inf|oo)(?![a-zA-Z])", r"\\infty "),
    (r"(?<![\\a-zA-Z])sec(?=[ .}]*(?:\^\S*)?$)", "seconds"),
    (rf"(?<![\\a-zA-Z])({FUNCTIONS})(?![a-zA-Z])", r"\\\1"),
    (r"\\text ?\{ ?(\\[a-z]+|[ie]) ?\}", r" \1 "),
    (r"\s+", " "),
    (r"\\text \{", r"\\text{"),
    (r"(?<=\d)(?:\^\{?\\text\{(?:st|nd|rd|th)\}\}?|(?:st|nd|rd|th)\b)", ""),
    (r"\^ ?(?:\{ ?\\circ ?\}|\\circ)", "°"),
    (r"\\sqrt ?\(([^()]*)\)", r"\\sqrt{\1}"),
    (r"\\sqrt ?(\d+(?:\.\d+)?|\\[a-z]+(?![a-z{])|[a-zA-Z])", r"\\sqrt{\1}"),
    (rf"\\(frac|binom) ?{_ARGUMENT} ?{_ARGUMENT}", lambda m: f"\\{m[1]}{_braced(m[2])}{_braced(m[3])}"),
    (r"\\pi ?\(", r"\\pi\\cdot("),  # a product, not a function
    (r"\^ ?\(([^()]*)\)", r"^{\1}"),
    (r"([_^]) ?(-?\d+(?:\.\d+)?|[a-zA-Z])", r"\1{\2}"),
    (r"(?<![\d.])(\d+) (\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
    (r" ?\. ?(\d*) ?\\(?:overline|bar) ?\{(\d+)\}", r".\1\\overline{\2}"),
    (r"\\(begin|end) ?\{bmatrix\}", r"\\\1{pmatrix}"),
    (r"[\[(] ?\\begin\{array\} ?\{[lcr]+\}([^\[\]]*?)\\end\{array\} ?[\])]", r"\\begin{pmatrix}\1\\end{pmatrix}"),
    (r"(?:, ?)?(?:\\text\{ ?(and|or) ?\}|(?<= )(and|or)(?= ))", _conjunction),
)
