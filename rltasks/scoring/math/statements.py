"""Simplifying what surrounds a formula: a remark, an approximation, `\\pm`, or the braces of `{x | x > 0}`."""

import re
from itertools import product

from rltasks.scoring.latex import INEQUALITY
from rltasks.scoring.math.notation import NUMBER_WORDS, is_word

MAX_SIGNS = 3  # `\pm` in one item of a list

_NOTHING = ("no solution", "no solutions", "no real solution", "no real solutions", "empty set", "\\{\\}")
_IN_WORDS = {
    **NUMBER_WORDS,
    **dict.fromkeys(_NOTHING, "\\emptyset"),
    **dict.fromkeys(("all real numbers", "all reals"), "(-\\infty,\\infty)"),
}
_VARIABLE = r"(?:[a-zA-Z]|\\[a-z]+)"
_SET_BUILDER = re.compile(rf"\\\{{{_VARIABLE}(?:\\in\\mathbb\{{R\}}|\\in R)?[|:](.+)\\\}}")
_MEMBER = re.compile(rf"{_VARIABLE}\\in(?![a-z])(.+)")
_REMARK = re.compile(  # in compact notation
    r"[,;]? ?\(?(?:(?:for (?:all|any|every)|\\forall)(?: real| integers?| positive)*(?: numbers?)?"
    r"(?: [a-z](?:,[a-z])*)?(?:\\in\\mathbb\{[A-Z]\}(?:\^\{?\+\}?)?)?"
    r"|(?:where [a-zA-Z] is an?|for (?:some|any))(?: arbitrary| real)* constant(?: [a-zA-Z])?)\)?$"
)
_ROUGHLY = re.compile(rf"^(?:({_VARIABLE}) ?)?(?:\\approx|(?:\\text\{{ ?)?(?:approximately|about)\b(?: ?\}})?) ?")
_EXCEPTION = re.compile(r"(?:,|,? ?(?:for|where|if) |\()[a-z]\\ne[-\d,./]+\)?$")
_FUNCTION_NAME = re.compile(r"(?:(?P<y>y'*|\\frac\{dy\}\{dx\})|[a-zA-Z](?:\^\{-1\}|'*)\([a-z]\))=(?P<rest>[^=y]+)")
_SIGN = re.compile(r"\\(pm|mp)(?![a-z]) ?")
_BRACKET = r"\\begin|[(\[{]|(?P<close>\\end|[)\]}])"


def split_outside_brackets(text: str, separator: str) -> list[str]:
    if separator not in text:
        return [text]
    parts, start, depth = [], 0, 0
    for token in re.finditer(f"(?P<cut>{re.escape(separator)})|{_BRACKET}", text):
        if not token["cut"]:
            depth += -1 if token["close"] else 1
        elif not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def exact_and_rough(text: str) -> list[str]:
    """Split `1/3 \\approx 0.33` into its two sides. `\\approx 5` and `x \\approx 5` have only one."""
    return _ROUGHLY.sub(lambda lead: f"{lead[1]}=" if lead[1] else "", text).rsplit("\\approx", 1)


def condition_of(text: str) -> str:
    """Return the condition in `{x | x > 0}`, or the set in `x \\in (0,1)`. Other text is left as it is."""
    match = _SET_BUILDER.fullmatch(text) or _MEMBER.fullmatch(text)
    return match[1].strip() if match else text


def bare_statement(text: str) -> str:
    """Remove a remark such as "for all x" from compact text, and write each `\\pm` out as a list."""
    if "for" in text or "where" in text:
        text = _REMARK.sub("", text)
    text = condition_of(_IN_WORDS.get(text.lower(), text))
    if not _SIGN.search(text):
        return text
    inner = text[2:-2] if text.startswith("\\{") and text.endswith("\\}") else text
    return ",".join(one for item in split_outside_brackets(inner, ",") for one in _with_each_sign(item))


def aligned(answer: str, gold: str) -> tuple[str, str]:
    """Remove differences of style between the two: `y=` for `f(x)=`, `+c` for `+C`, and `, x \\ne 3`."""
    first, second = _FUNCTION_NAME.fullmatch(answer), _FUNCTION_NAME.fullmatch(gold)
    if first and second and bool(first["y"]) != bool(second["y"]):
        answer, gold = first["rest"], second["rest"]
    elif first and "=" not in gold and not INEQUALITY.search(gold):
        answer = first["rest"]
    name, equals, rest = answer.partition("=")
    if equals and name.isalpha() and is_word(name) and "=" not in gold:  # `area = 5`
        answer = rest
    if gold.startswith("(") and "," in gold and re.fullmatch(r"[A-Z]\(.*\)", answer):  # a point with its name
        answer = answer[1:]
    if answer.endswith(("+C", "+c")) and gold.endswith(("+C", "+c")):
        answer = answer[:-1] + gold[-1]
    if ("\\ne" in answer) != ("\\ne" in gold):
        bare = _EXCEPTION.sub("", answer), _EXCEPTION.sub("", gold)
        if not INEQUALITY.search("".join(bare)):
            return bare
    return answer, gold


def _with_each_sign(item: str) -> list[str]:
    """Write out every choice of signs. They are independent unless a `\\mp` ties them together."""
    pieces = _SIGN.split(item)
    texts, names = pieces[::2], pieces[1::2]
    if len(names) > MAX_SIGNS:
        return [item]
    if "mp" in names:
        choices = [tuple("+-"[(name == "mp") ^ flip] for name in names) for flip in (False, True)]
    else:
        choices = list(product("+-", repeat=len(names)))
    return ["".join(text + sign for text, sign in zip(texts, (*signs, ""), strict=True)) for signs in choices]
