"""Tasks of deduction and constraints."""

import json
import re
from functools import cache

from rltasks.scoring.expressions import Unreadable
from rltasks.sources.gym.arithmetic import same_number
from rltasks.sources.gym.parsing import json_value, steps, unbracket, whole
from rltasks.sources.gym.rule import GymItem, Rule, graded, require
from rltasks.sources.gym.texts import same_word
from rltasks.task import Problem

_FILLERS = {"is", "are", "a", "an", "and", "both", *",.;:()-*="}
_WOMEN = {"mother", "sister", "daughter", "wife", "aunt", "niece"}


def _repair_roles(item: GymItem) -> None:
    facts = item.metadata
    roles = [str(facts["knight_knave_terms"][kind]) for kind in ("knave", "knight")]
    people = {name.lower(): roles[bool(honest)] for name, honest in zip(facts["names"], facts["solution"], strict=True)}
    item.data = {"roles": roles, "people": people}


def _roles(answer: str, problem: Problem) -> float:
    """Every person gets one role, in any order, and nothing else is said."""
    people = problem.data["people"]
    roles = {role + ending: role for role in problem.data["roles"] for ending in ("", "s", "es")}
    given: dict[str, str | None] = {}
    for word in re.findall(r"\w+|\S", answer.lower()):
        if word in people and word not in given:
            given[word] = None
        elif word in roles and None in given.values():
            given = {name: role or roles[word] for name, role in given.items()}
        elif word not in _FILLERS:
            raise Unreadable
    if len(given) < len(people) or None in given.values():
        return 0.0
    return graded(given == people, sum(given[name] == role for name, role in people.items()) / len(people))


@cache
def _follows(statements: tuple[tuple[str, int, int], ...]) -> bool:
    """Whether the last statement follows from the others, given that no class is empty.

    A world is the set of those of a Venn diagram's eight regions that have members.
    """

    def holds(world: list[int], kind: str, subject: int, predicate: int) -> bool:
        inside = [bool(region >> predicate & 1) for region in world if region >> subject & 1]
        return {"All": all(inside), "No": not any(inside), "Some": any(inside), "Some not": not all(inside)}[kind]

    worlds = [[region for region in range(8) if members >> region & 1] for members in range(256)]
    premises = [*statements[:-1], *(("Some", term, term) for term in range(3))]
    return all(holds(world, *statements[-1]) for world in worlds if all(holds(world, *one) for one in premises))


def _repair_syllogism(item: GymItem) -> None:
    """Upstream's rules overlook an undistributed middle term, among others."""
    terms: dict[str, int] = {}
    statements = []
    for key in ("premise1", "premise2", "conclusion"):
        kind, subject, negation, predicate = whole(r"(\w+) (\w+) are( not)? (\w+)", item.metadata[key])
        first, second = (terms.setdefault(term, len(terms)) for term in (subject, predicate))
        statements.append((kind + negation, first, second))
    item.answer = "Yes" if _follows(tuple(statements)) else "No"


def _repair_family(item: GymItem) -> None:
    """Upstream takes a niece's sex from the other person, and names in-laws the wrong way round."""
    if item.answer in ("niece", "nephew") or item.answer.endswith("-in-law"):
        config, name = item.dataset.config, item.metadata["person1"]
        require((female := name in config.female_names) != (name in config.male_names), "a name fits either sex")
        words = ("son-in-law", "daughter-in-law") if item.answer.endswith("-in-law") else ("nephew", "niece")
        item.answer = words[female]


def _state_sex(item: GymItem) -> None:
    """Names such as Sky and Phoenix don't tell it."""
    female = item.answer.removeprefix("grand").removesuffix("-in-law") in _WOMEN
    story, _, question = item.question.partition("\n\n")
    item.question = f"{story} {item.metadata['person1']} is {'female' if female else 'male'}.\n\n{question}"


def _relation(answer: str, problem: Problem) -> float:
    return same_word("-".join(answer.split()), problem)


def _repair_alice(item: GymItem) -> None:
    require(item.metadata["task_type"] != "colleagues", "the reference fits no reading of the circles of colleagues")
    if item.metadata["task_type"] == "siblings":  # one wording asks about a man whom the story never mentions
        name = item.question.partition(" has ")[0]
        item.question = f"{item.question.partition(' does ')[0]} does {name}'s brother have?"


def _repair_mahjong(item: GymItem) -> None:
    """Upstream calls any random card a pass, even one that completes a set."""
    last = item.metadata["rounds"][-1]
    hand = [ord(card) - ord(last["add"]) for card in last["cards"][:-1] + last["remove"]]
    runs = ({-2, -1}, {-1, 1}, {1, 2})
    item.answer = "Peng" if hand.count(0) >= 2 else "Chi" if any(run <= set(hand) for run in runs) else "Pass"


def _cryptarithm(answer: str, problem: Problem) -> float:
    pairs = steps(r"([A-Z]) *+[=:] *+(\d)(?!\d)", unbracket(answer))
    digits = {letter.upper(): digit for letter, digit in pairs}
    words = [*problem.data["words_letters"], problem.data["result_letters"]]
    if set(digits) != set("".join(words)) or len(set(digits.values())) != len(pairs):
        return 0.0
    if not problem.data["allow_leading_zero"] and any(digits[word[0]] == "0" for word in words):
        return 0.0
    *terms, total = (int("".join(map(digits.__getitem__, word))) for word in words)
    return sum(terms) == total


def _repair_colouring(item: GymItem) -> None:
    item.answer = json.dumps(item.metadata["possible_answer"])


def _colouring(answer: str, problem: Problem) -> float:
    puzzle = problem.data["puzzle"]
    colours = json_value(re.sub(r"(?<=[{,])\s*+(\d{1,9}) ?:", r'"\1":', answer))  # Python's bare keys
    if not isinstance(colours, dict) or set(colours) != set(map(str, puzzle["vertices"])):
        return 0.0
    colours = {vertex: str(colour).removesuffix(".0") for vertex, colour in colours.items()}
    offered = set(colours.values()) <= set(map(str, puzzle["color_options"]))
    return offered and all(colours[str(a)] != colours[str(b)] for a, b in puzzle["edges"])


RULES = {
    "aiw": Rule(same_number, _repair_alice),
    "cryptarithm": Rule(_cryptarithm, keep=("words_letters", "result_letters", "allow_leading_zero")),
    "family_relationships": Rule(_relation, _repair_family, reword=_state_sex),
    "graph_color": Rule(_colouring, _repair_colouring, keep=("puzzle",)),
    "knights_knaves": Rule(_roles, _repair_roles),
    "mahjong_puzzle": Rule(same_word, _repair_mahjong),
    "syllogism": Rule(same_word, _repair_syllogism, note="Assume that each of these groups has members."),
}
