"""Removing a dataset's own instruction on how to mark the answer, so that the model sees only the environment's.

An instruction is a sentence that tells the model to use a marker, such as `\\boxed{}`, `####` or `Answer:`. Only words
from a fixed vocabulary are removed with the marker, so whatever else the sentence asks for stays:

    Find x. Let's think step by step and output the final answer after "####".    ->    Find x.
    Find x and put your answer in \\boxed{}.                                       ->    Find x.
    Give your answer in meters inside \\boxed{}.                                   ->    Give your answer in meters.
"""

import re
from functools import lru_cache
from itertools import pairwise

_VERBS = (
    "put place write give output return provide present state report end finish conclude enclose wrap surround format "
    "use include respond reply mark submit print express display show indicate prefix begin start box remember ensure "
    "make"
)
_VOCABULARY = frozenset(
    f"""{_VERBS} a abcd abcde about above after afterwards again alone also always an and answer answering answers any
    appear are as assistant at automatically be been before below between block both boxed briefly by careful carefully
    chain choice clear clearly command concise contain containing correct delimiter detail detailed directly do does
    don't done e e.g each efficiently else enclosed enclosing ending environment exact exactly example explain
    explanation extracted final finally finished first follow followed following follows for forget form formatted
    formatting g given go goes have here hope i i.e if important in inside instance instruction instructions internal
    into is it it's its itself just kindly last latex let let's letter like line marked marker math mathematical mind
    monologue multiple must need new next not notation note nothing now of on once one only option or out own phrase
    placed please preceded prefixed problem process provided provides question quotes reason reasoning replacing
    respectively response result s section sentence separate should single so solution solve solving step steps strictly
    string such sure tag tags template text that the then therefore think thinking thinks this thought through to us
    user using very way when where while will with within without work wrapped writing written xml you your
    add all begins delimited ends ending holds no onto separately starts tell ultimate verbatim whole
    beginning starting solves field json number numeric numerical value expression simply preceding immediately
    """.split()
).union("请逐步一地推理思考并且将把最终后答案放置在写到入于中里内用以的格式输出给你")
_WORD = re.compile(r"where(?: [a-z]\b)?|([\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+(?:'[a-z]+)?|[=+^?？])")

_BOX = r"\\{1,2}boxed\b(?:[ ]?\{(?:[^{}\n]|\{[^{}\n]{0,60}\}){0,60}\})?"
_BLANK = r"(?:<[^<>\n]{1,40}>|\[[^\[\]\n]{1,40}\]|\{[^{}\n]{1,40}\}|\$[A-Za-z_]+\b|\(?[A-Z]\b\)?|\.\.\.|…|_+|\d+\b)"
_TAG = r"(?i:answer|final_answer|solution|result)"
_MARKER = re.compile(
    rf"""(?<!\w)(?P<quote>["'`])[^"'`\n]{{0,40}}(?:\b(?i:answer)(?::|\ is\b)|\\boxed|\#{{4}})[^"'`\n]{{0,60}}(?P=quote)
    | \{{\s*["'](?:final_)?answer["']:[^{{}}]{{0,60}}\}} | "answer":\ ?"[^"\n]{{0,20}}"
    | (?:<(?P<thought>think|thinking|reasoning)>[^<]{{0,80}}</(?P=thought)>\s*)?
      <{_TAG}>(?:[^<]{{0,80}}</{_TAG}>)?
    | (?:(?i:final\ )?(?:Answer|ANSWER)|Final\ answer):(?:\ ?(?:\$?{_BOX}\$?|{_BLANK}))?
    | \#{{4}}(?!\#)(?:\ ?(?:{_BLANK}|(?:number|answer)\b))?
    | {_BOX}
    | [Tt]he\ (?:final\ )?answer\ is:?\ (?:<[a-z\ ]+>|\[[a-z\ ]+\]|\(?[NX]\b\)?) | \[\[(?i:(?:your\ )?answer)\]\]
    | ```\n[^`\n]{{0,20}}(?:Answer:|\#{{4}}\ |{_BOX})[^`\n]{{0,30}}\n```
    | (?<=answer\ in\ )a\ box\b | \b[Bb]ox\ (?=(?:your|the)\ (?:final\ )?answer)""",
    re.VERBOSE,
)
_NOT_A_DRAWING = re.compile(  # tells an instruction from ASCII art, such as `Output: ####`
    r"answer|respon|reply|result|solution|number|boxed|final|your|\b(?:end|finish) with", re.IGNORECASE
)
_AFTER_ANSWER = re.compile(r"""nswer(?:[:>"'\]]| is\b| in a box)""")

# The patterns below read text in which each character of a marker is replaced by \0.
_BREAK = re.compile(
    r"""(?<!\be\.g)(?<!\bi\.e)(?<!^\d)[.?!]["')$*]*\s+|[。？！]\s*|\n\s*+(?![`$]*\0)"""
    r"|(?<=\0) (?=[A-Z][a-z]+ )",
    re.MULTILINE,
)
_BULLET = re.compile(r"^\s*\d[.)] ")
_ABOUT_ANSWER = re.compile(
    r"\b(?:your|the|final|an|last) (?:\w+ ){0,2}(?:answers?|response|reply|result|solution|output|letter|choice|line)\b"
    r"|^\W*(?:answer|respond|reply)\b|\b(?:it|answer) (?:in|inside|within|after)\b|\b(?:end|finish) with|答案",
    re.IGNORECASE,
)
_ORDER = re.compile(
    rf"\b(?:{'|'.join(_VERBS.split())}|your|should|must|enclosed)\b|^\W*answer\b|answer (?:in|after|with)|[请将把]",
    re.I,
)
_EXAMPLE = re.compile(r"\W*(?:for )?(?:example|instance|e\.g|i\.e)\b", re.I)
_OPENER = re.compile(rf"(?:{'|'.join(_VERBS.title().split())}|Let|Please|Think|Reason|Your?|The|Solve)\b|请")
_CLAUSE = re.compile(rf"(?:[,;，] ?| |\()(?:(?:and|then|please|finally) )*(?:{'|'.join(_VERBS.split())})\b|，?并")
_PHRASE = re.compile(  # a marker with the words that tie it into its sentence
    r""",?\ ?(?:\b(?:enclosed|wrapped|formatted|placed|written)\ )?
    (?:\b(?:in|inside|within|into|with|using|after|between|as|like|of|by|for\ example)\b|e\.g\.,?|[在入用到于])
    (?:\ (?:a|an|the|this|following|exact|of|form|format|line|phrase|string|marker|tags?|LaTe[xX])\b)*
    :?\s*+(?:[$*`]|\\[(\[])*\0+(?:[$*`]|\\[)\]])*
    (?:\ (?:tags?|format|command|notation|\(without\ quotes\))|[中里内])*""",
    re.VERBOSE,
)
_REST = re.compile(r"\0+[\"'`$]*(?P<where>[^\0]{0,30}\bwhere \S+ is )?(?=[^\0]*\Z)")  # the last marker
_ABOUT_WORK = re.compile(r"\b(?:step|think|reason|problem\b|question\b)|[推思]", re.I)


class InstructionRemover:
    """Call it with a text to get the text without its instruction.

    The rows of a dataset usually share one instruction, so it first tries the last one that it found.
    """

    def __init__(self) -> None:
        self._before = self._after = ""

    def __call__(self, text: str) -> str:
        before, after = self._before, self._after
        if (before or after) and text.startswith(before) and text.endswith(after):
            rest = text[len(before) : len(text) - len(after)]
            if not _may_have_marker(rest):
                return _trimmed(rest)
        if not _may_have_marker(text) or (rest := _without_markers(text)) == text:
            return text
        if (rest := _trimmed(rest)) and text.count(rest) == 1:
            self._before, _, self._after = text.partition(rest)
        return rest


def is_boilerplate(text: str) -> bool:
    """Whether a text uses only the words of generic instructions, like "Solve the problem step by step."."""
    return all(word[1] in _VOCABULARY for word in _WORD.finditer(text.lower().replace("’", "'")) if word[1])


def _may_have_marker(text: str) -> bool:
    """Whether a text may have a marker. This is much quicker than looking for one."""
    if "nswer" in text and ("ox " in text or _AFTER_ANSWER.search(text)):
        return True
    return "boxed" in text or "####" in text or "NSWER" in text or "</" in text


def _sentences(text: str) -> list[tuple[int, int]]:
    return list(pairwise(dict.fromkeys([0, *(found.end() for found in _BREAK.finditer(text)), len(text)])))


def _without_markers(text: str) -> str:
    masked = _MARKER.sub(lambda marker: "\0" * len(marker[0]), text)
    if masked == text:
        return text
    kept, changed = "", False
    for start, end in _sentences(masked):
        sentence, mask = text[start:end], masked[start:end].rstrip()
        if "\0" in mask and (changed or _NOT_A_DRAWING.search(sentence)):
            while "\0" in mask and (edit := _edit(mask, changed)):
                changed, (first, last, new) = True, edit
                sentence, mask = (whole[:first] + new + whole[last:] for whole in (sentence, mask))
            if not sentence.strip():  # keep the wider of the gaps on its two sides
                gap = kept[len(kept.rstrip()) :]
                kept, sentence = kept.rstrip(), max(gap, sentence, key=lambda space: space.count("\n"))
        kept += sentence
    return kept.strip() if changed else text


@lru_cache(maxsize=256)
def _edit(sentence: str, after_another: bool) -> tuple[int, int, str] | None:
    """The span to replace in a masked sentence and its replacement, or None if the sentence isn't an instruction."""
    marker = sentence.index("\0")
    if not (_ORDER.search(sentence) or (after_another and _EXAMPLE.match(sentence))):
        return None
    if (opening := _generic_end(sentence, marker)) is not None:
        return opening, len(sentence), ""
    if is_boilerplate(_BULLET.sub("", sentence)):
        return 0, len(sentence), ""
    for clause in _CLAUSE.finditer(sentence, max(0, marker - 200), marker):
        order = sentence[clause.start() :].removesuffix("?")
        if is_boilerplate(order) and _ABOUT_ANSWER.search(order):
            return clause.start(), len(sentence.rstrip(".?。")), ""
    if not _ABOUT_ANSWER.search(sentence, 0, marker):
        return None
    rest = _REST.search(sentence) if is_boilerplate(sentence[: sentence.rindex("\0")]) else None
    if rest and rest["where"]:
        return 0, rest.end(), "Your answer should be "
    if phrase := _PHRASE.search(sentence):
        return phrase.start(), phrase.end(), ""
    return (0, rest.end(), "Give your answer") if rest else None


def _generic_end(sentence: str, before: int) -> int | None:
    """Where a generic instruction starts, if it follows the question with no full stop between them."""
    openers = list(_OPENER.finditer(sentence, max(0, before - 200), before))
    if not openers or not is_boilerplate(sentence[openers[-1].start() :]):
        return None
    question = sentence[: openers[-1].start()].rstrip("(*").rstrip()
    labelled = question.endswith((":", ",")) and is_boilerplate(question)  # a label such as "Important:"
    return 0 if labelled or not _BULLET.sub("", question + " ").strip(" -") else len(question)


def _trimmed(text: str) -> str:
    """Remove what is left of an instruction at either end of a text, such as "Think step by step."."""
    text = text.strip()
    while _begins_generically(text) and (found := _BREAK.search(text, 0, 300)) and _is_aside(text[: found.end()]):
        text = text[found.end() :]
    while _ends_generically(text) and _ABOUT_WORK.search(text, max(0, len(text) - 120)):
        start = max(0, len(text) - 300) + _sentences(text[-300:])[-1][0]
        start += _generic_end(text[start:], len(text) - start) or 0
        if not start or not _is_aside(text[start:]):
            break
        text = text[:start].rstrip()
    return text


def _begins_generically(text: str) -> bool:
    return _VOCABULARY.issuperset(text[:40].lower().replace(",", "").split(" ", 2)[:2]) or text.startswith("请")


def _ends_generically(text: str) -> bool:
    return text[-16:].rpartition(" ")[2].rstrip(".:!").lower() in _VOCABULARY or text.endswith("。")


def _is_aside(sentence: str) -> bool:
    return is_boilerplate(sentence) and _ABOUT_WORK.search(sentence) is not None
