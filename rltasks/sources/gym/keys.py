"""The keys of reasoning-gym's problems. Problems with the same key fall in the same split.

Each function describes a repaired item. The description must follow from the question alone, because one question with
two keys could be in both splits. A task that is not in `KEYS` has one wording, and its question is its key.
"""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from rltasks.sources.gym import corpus, propositions, sequences
from rltasks.sources.gym.rule import GymItem
from rltasks.sources.identity import anonymous, digest, operands, recoloured, renamed, turned, upright

Describe = Callable[[GymItem], object]

_VARIABLE = re.compile(r"\b[A-Za-z]\b")
_CLUE = re.compile(r"(?:not )?in the \w+ house|directly left|next to|to the (?:left|right)|\w+ houses? between")


def key_of(name: str, item: GymItem) -> str | None:
    description = KEYS[name](item) if name in KEYS else None
    return None if description is None else digest(description, name)


def _fields(*names: str) -> Describe:
    return lambda item: [item.metadata[name] for name in names]


def _unordered(name: str) -> Describe:
    return lambda item: sorted(item.metadata[name])


def _grid(name: str) -> Describe:
    return lambda item: upright(item.metadata[name])


def _formula(name: str) -> Describe:
    """A formula in one variable, whatever that is called."""
    return lambda item: _VARIABLE.sub("x", item.metadata[name])


def _calculation(item: GymItem) -> object:
    return operands(item.metadata["expression"]), item.answer


def _either_way(text: Any) -> object:
    return min(renamed(text), renamed(text[::-1]))


def _is_number(word: object) -> bool:
    return isinstance(word, int)


def _tree(formula: Any, parent: int, nodes: Iterator[int]) -> Iterator[tuple[object, ...]]:
    """A nested formula as facts about numbered nodes. Only an implication's operands have an order."""
    operator, *parts = formula if isinstance(formula, tuple | list) else ("is", formula)
    for place, part in enumerate(parts):
        node = next(nodes) if isinstance(part, tuple | list) else part
        yield parent, operator, str(place) if operator in ("→", "->") else "", node
        if node is not part:
            yield from _tree(part, node, nodes)


def _premises(item: GymItem) -> object:
    nodes, variables = count(), item.metadata["variables"]
    facts = [fact for text in item.metadata["premises"] for fact in _tree(propositions.parse(text), next(nodes), nodes)]
    return anonymous(facts, lambda word: _is_number(word) or word in variables)


def _islanders(item: GymItem) -> object:
    nodes = count(len(statements := item.metadata["statements"]))
    facts = (fact for speaker, said in enumerate(statements) for fact in _tree(said, speaker, nodes))
    return anonymous(facts, _is_number)


def _blickets(item: GymItem) -> object:
    trials, _, case = item.question.rpartition("Previous experimental results:\n")[2].partition("\n\nNew test case:\n")
    lines = [line.split(" → ") for line in [*trials.splitlines(), case.partition("\n")[0] + " → ?"]]
    facts = [(at, thing, light) for at, (things, light) in enumerate(lines) for thing in things.split(", ")]
    return anonymous(facts, lambda word: word not in ("on", "off", "?"))


def _triangle(item: GymItem) -> object:
    a, b, c = ([int(value) for value in item.metadata[corner]] for corner in "ABC")
    return sorted((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 for p, q in ((a, b), (b, c), (c, a)))


def _calendar(item: GymItem) -> object:
    facts = item.metadata
    if days := facts.get("offset_days") or facts.get("delta_days"):  # the question names the first day's weekday
        return days, item.answer
    if "ordinal" in facts:  # the fourth Monday may be the last
        return facts["year"], facts["month"], item.answer
    return [facts.get(name) for name in ("year", "start_date", "end_date", "target_date")]


def _interval(item: GymItem) -> object:
    """Upstream gives today's date to a time of day."""
    start = len("2026-01-01") if item.metadata["task_type"].startswith("time") else 0
    return [item.metadata[name][start:] for name in ("start_time", "end_time")]


def _circuit(item: GymItem) -> object:
    values = {ord(name): str(value) for name, value in item.metadata["assignments"].items() if len(name) == 1}
    gates = (re.findall(r"\w+'?|\S", term.translate(values)) for term in item.metadata["term_strings"])
    return sorted(map(sorted, gates)), item.answer


def _cryptarithm(item: GymItem) -> object:
    words = [("=", *item.metadata["result_letters"]), *item.metadata["words_letters"]]
    return anonymous(words, str.isalpha)


def _family(item: GymItem) -> object:
    """The story without its names. Married people are told apart by where they first appear, and children are alike."""
    story = item.question.partition("\n")[0]
    couples = re.findall(r"([^.]+) is married to ([^.]+)", story)
    married = [name.strip() for couple in couples for name in couple]
    broods = [re.split(", | and ", names) for names in re.findall(r"called ([^.]+)", story)]
    asked = [item.metadata[person] for person in ("person1", "person2")]
    places = [married.index(name) if name in married else [name in brood for brood in broods] for name in asked]
    return list(map(len, broods)), places


def _syllogism(item: GymItem) -> object:
    statements = [item.metadata[name].split() for name in ("premise1", "premise2", "conclusion")]
    terms = {term for statement in statements for term in (statement[1], statement[-1])}
    return anonymous([*statements[:2], ["so", *statements[2]]], terms.__contains__)


def _zebra(item: GymItem) -> object:
    """The size of the puzzle and the kinds of its clues."""
    clues = re.findall(r"^\d+\. .*", item.question, re.MULTILINE)
    return item.dataset.config.num_people, sorted(_CLUE.findall(clue) for clue in clues)


def _places(things: dict[tuple[int, int], str]) -> list[list[str]]:
    """The smallest grid that holds these things."""
    rows, columns = (range(min(axis), max(axis) + 1) for axis in zip(*things or [(0, 0)], strict=True))
    return [[things.get((row, column), "") for column in columns] for row in rows]


def _live_cells(item: GymItem) -> object:
    rows = [re.findall("[01]", row) for row in item.question.rpartition("[[")[2].split("]")]
    return upright(_places({(y, x): "1" for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == "1"}))


def _boxes(item: GymItem) -> object:
    """Where each colour's boxes and targets are."""

    def by_colour(view: list[Any]) -> list[list[object]]:
        found: dict[str, list[object]] = {}
        for y, row in enumerate(view):
            for x, things in enumerate(row):
                for kind, _, colour in (thing.partition("_") for thing in things):
                    found.setdefault(colour, []).append((kind, y, x))
        return sorted(map(sorted, found.values()))  # type: ignore[arg-type]

    squares, width = list(item.metadata["initial_state"].values()), item.metadata["column_num"]
    return min(map(by_colour, turned(squares[at : at + width] for at in range(0, len(squares), width))))


def _knights(item: GymItem) -> object:
    first = item.metadata["start_turn"]
    pieces = item.metadata["pieces"].items()
    return upright(_places({(ord(at[0]), int(at[1:])): str(piece and piece == first) for at, piece in pieces}))


def _maze(item: GymItem) -> object:
    facts = item.metadata
    plain = str.maketrans({facts["wall"]: "#", facts["path"]: " ", facts["start"]: "*", facts["goal"]: "*"})
    return upright(row.translate(plain) for row in facts["grid"])


def _cube(item: GymItem) -> object:
    """The pattern on each face, which doesn't change when the whole cube is turned or recoloured."""
    size = item.metadata["cube_size"]
    rows = [line.split() for line in item.question.splitlines() if re.fullmatch(r"(?: +[A-Z])+ *", line)]
    bands = (rows[top : top + size] for top in range(0, len(rows), size))
    faces = ([row[left : left + size] for row in band] for band in bands for left in range(0, len(band[0]), size))
    return sorted(map(recoloured, faces))  # type: ignore[type-var]


def _lock(item: GymItem) -> object:
    buttons = sorted((button["type"], button["value"], button["active_state"]) for button in item.metadata["buttons"])
    return buttons, item.metadata["target_value"]


KEYS: dict[str, Describe] = {
    **dict.fromkeys(("basic_arithmetic", "chain_sum", "decimal_chain_sum", "products"), _calculation),
    **dict.fromkeys(("gcd", "lcm"), _unordered("numbers")),
    **dict.fromkeys(
        ("countdown", "puzzle24"), lambda item: (sorted(item.metadata["numbers"]), item.metadata.get("target", 24))
    ),
    **dict.fromkeys(("arc_agi", "rearc"), _fields("task_id")),
    **dict.fromkeys(
        ("caesar_cipher", "emoji_mystery", "sentence_reordering"), lambda item: corpus.sentence(item.answer)
    ),
    **dict.fromkeys(("intermediate_integration", "simple_integration"), _formula("integrand")),
    **dict.fromkeys(("binary_matrix", "rotate_matrix", "rotten_oranges", "shortest_path"), _grid("matrix")),
    "ab": lambda item: _either_way(re.findall("[AB]#|#[AB]", item.question.rpartition("following program:")[2])),
    "acre": _blickets,
    "advanced_geometry": _triangle,
    "aiw": lambda item: (operands(item.question), item.answer),
    "arc_1d": lambda item: _either_way(list(zip(*item.metadata["test_example"].values(), strict=True))),
    "base_conversion": lambda item: (
        item.metadata["decimal_value"],
        sorted(item.metadata[f"{end}_base"] for end in ("source", "target")),
    ),
    "bf": lambda item: (operands(item.metadata["bfit_code"]), item.answer),
    "binary_alternation": lambda item: _either_way(item.metadata["string"]),
    "boxnet": _boxes,
    "calendar_arithmetic": _calendar,
    "circuit_logic": _circuit,
    "codeio": lambda item: item.question.partition("Given the following input:")[0],
    "coin_flip": lambda item: (item.metadata["num_trials"], item.metadata["rational"]["numerator"]),
    "color_cube_rotation": _fields("rotations", "target_side"),
    "complex_arithmetic": lambda item: (sorted([item.metadata["num1"], item.metadata["num2"]]), item.answer),
    "course_schedule": lambda item: anonymous(item.metadata["prerequisites"], _is_number),
    "cryptarithm": _cryptarithm,
    "dice": lambda item: (operands(item.metadata["puzzle"]["dice_str"]), item.metadata["puzzle"]["target"]),
    "family_relationships": _family,
    "figlet_font": lambda item: None if item.dataset.config.static_word else item.answer,
    "fraction_simplification": lambda item: operands(item.answer),
    "futoshiki": _grid("puzzle"),
    "game_of_life_halting": _live_cells,
    "graph_color": lambda item: anonymous(
        [pair for a, b in item.metadata["puzzle"]["edges"] for pair in ((a, b), (b, a))], _is_number
    ),
    "group_anagrams": lambda item: sorted({"".join(sorted(word)) for word in item.metadata["words"]}),
    "gsm_symbolic": lambda item: ("story", item.dataset.task_indices[item.metadata["source_index"]]),
    "isomorphic_strings": _unordered("words"),
    "jugs": lambda item: (sorted(item.metadata["puzzle"]["jug_capacities"]), item.metadata["puzzle"]["target"]),
    "kakurasu": lambda item: sorted([item.metadata["row_sums"], item.metadata["col_sums"]]),
    "knight_swap": _knights,
    "knights_knaves": _islanders,
    "largest_island": _grid("grid"),
    "leg_counting": lambda item: sorted(item.metadata["animals"].items()),
    "letter_jumble": lambda item: item.metadata["passage"],
    "list_functions": lambda item: (item.question.rpartition("Input:")[2], item.answer),
    "maze": _maze,
    "mini_sudoku": lambda item: recoloured(item.metadata["puzzle"]),
    "modulo_grid": lambda item: item.answer,
    "n_queens": _grid("puzzle"),
    "number_format": _unordered("candidates"),
    "number_sequence": sequences.identity,
    "number_sorting": _unordered("original_numbers"),
    "palindrome_generation": _unordered("letters"),
    "palindrome_partitioning": lambda item: min(item.metadata["string"], item.metadata["string"][::-1]),
    "polynomial_equations": _formula("polynomial_expr"),
    "polynomial_multiplication": lambda item: operands(item.answer),
    "propositional_logic": _premises,
    "quantum_lock": _lock,
    "ransom_note": lambda item: [sorted(item.metadata[name]) for name in ("ransom_note", "magazine")],
    "rubiks_cube": _cube,
    "simple_equations": _formula("equation"),
    "simple_geometry": _unordered("known_angles"),
    "sokoban": lambda item: upright(line.split() for line in item.metadata["gamestr"].strip().splitlines()),
    "spell_backward": lambda item: min(item.answer.lower(), item.answer.lower()[::-1]),
    "survo": lambda item: sorted(cell for row in item.metadata["puzzle"] for cell in row),
    "syllogism": _syllogism,
    "time_intervals": _interval,
    # Up to the names of the pegs, a level has one problem. This at least holds out the moves between two pegs.
    "tower_of_hanoi": lambda item: (item.metadata["start_peg"], item.metadata["target_peg"]),
    "tsumego": _grid("board"),
    "word_ladder": lambda item: sorted([item.metadata["start_word"], item.metadata["end_word"]]),
    "word_sequence_reversal": _unordered("words"),
    "word_sorting": _unordered("original_words"),
    "zebra_puzzles": _zebra,
}
