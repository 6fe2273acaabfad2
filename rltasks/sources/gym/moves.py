"""Puzzles whose answer is a sequence of moves. The moves are played out, and one illegal move makes the answer wrong.

Upstream skips illegal moves and stray text, so one long, fixed answer can solve many of its puzzles.
"""

import json
from collections.abc import Iterable, Sized
from typing import Any

from rltasks.scoring.expressions import Unreadable
from rltasks.sources.gym.parsing import items, json_value, list_of, steps, unbracket, whole
from rltasks.sources.gym.rule import GymItem, Rule, graded, reference, require
from rltasks.sources.gym.texts import same_word
from rltasks.task import Problem

MAX_TURNS = 5000  # of a Rubik's cube

_STEPS = {"U": -1j, "D": 1j, "L": -1, "R": 1}  # a place in a grid is column + row * 1j


def _places(rows: Iterable[Iterable[str]], symbols: str) -> set[complex]:
    return {complex(x, y) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell in symbols}


def _wanders(moves: Sized, needed: int) -> bool:
    """Whether a solution is so much longer than needed that it counts as a random search."""
    return len(moves) > 4 * needed + 40


def _repair_path(item: GymItem) -> None:
    item.data = {"rows": ["".join(row) for row in item.metadata["matrix"]]}


def _shortest_path(answer: str, problem: Problem) -> float:
    """Half credit for a longer path."""
    if problem.answer == "infeasible":
        return same_word(answer, problem)
    path = [whole("(up|down|left|right)", word)[0] for word in items(answer)]
    rows = problem.data["rows"]
    (place,), free = _places(rows, "*"), _places(rows, "*O#")
    for word in path:
        if (place := place + _STEPS[word[0].upper()]) not in free:
            return 0.0
    return place in _places(rows, "#") and graded(len(path) <= len(reference(problem).split()), 0.5)


def _sokoban(answer: str, problem: Problem) -> float:
    keys = [key.upper() for (key,) in steps("([UDLR])", unbracket(answer))]
    if _wanders(keys, len(reference(problem))):
        return 0.0
    rows = [line.split() for line in problem.data["gamestr"].strip().splitlines()]
    (player,), boxes, floor = _places(rows, "*%"), _places(rows, "@$"), _places(rows, "*%@$X-")
    for key in keys:
        player += _STEPS[key]
        if player in boxes:
            if (pushed := player + _STEPS[key]) in boxes or pushed not in floor:
                return 0.0
            boxes ^= {player, pushed}
        elif player not in floor:
            return 0.0
    return boxes <= _places(rows, "X%$")


def _repair_traffic(item: GymItem) -> None:
    item.data = {"rows": item.question.partition("Board:")[2].split()}


def _rush_hour(answer: str, problem: Problem) -> float:
    """The red car may stop at the exit, or drive out through it."""
    if _wanders(moves := steps(r"([A-Z]) ?([-+]) ?(\d)", answer), problem.data["min_moves"]):
        return 0.0
    rows = problem.data["rows"]
    cars = {name: _places(rows, name) for name in set("".join(rows)) - set(".x")}
    free = _places(rows, ".") | {complex(len(rows) + beyond, place.imag) for place in cars["A"] for beyond in (0, 1)}
    for name, sign, count in moves:
        if not (car := cars.get(name.upper())):
            return 0.0
        step = (1 if len({place.imag for place in car}) == 1 else 1j) * int(f"{sign}1")
        for _ in range(int(count)):
            if not (moved := {place + step for place in car}) <= free | car:
                return 0.0
            free, car = (free | car) - moved, moved
        cars[name.upper()] = car
    return any(place.real >= len(rows) - 1 for place in cars["A"])


def _hanoi(answer: str, problem: Problem) -> float:
    facts = problem.data
    pegs: dict[int, list[int]] = {peg: [] for peg in range(1, facts["num_pegs"] + 1)}
    pegs[facts["start_peg"]] += range(facts["num_disks"], 0, -1)
    moves = steps(r"move +disk +(\d{1,3}) +from +peg +(\d{1,3}) +to +peg +(\d{1,3})\.?", answer)
    if _wanders(moves, 2 ** facts["num_disks"]):  # the method for three pegs is fair with any number
        return 0.0
    for move in moves:
        disk, source, target = map(int, move)
        if pegs.get(source, [])[-1:] != [disk] or target not in pegs or min(pegs[target][-1:] + [disk + 1]) <= disk:
            return 0.0
        pegs[target].append(pegs[source].pop())
    return len(pegs[facts["target_peg"]]) == facts["num_disks"]


def _jugs(answer: str, problem: Problem) -> float:
    puzzle = problem.data["puzzle"]
    sizes = {chr(ord("A") + at): size for at, size in enumerate(puzzle["jug_capacities"])}
    water = dict.fromkeys(sizes, 0)
    jug = f"([A-{max(sizes)}])"
    if _wanders(moves := list_of(str, json_value(answer)), len(json.loads(reference(problem)))):
        return 0.0
    for move in moves:
        filled, emptied, source, target = whole(f"FILL {jug}|EMPTY {jug}|POUR {jug} ?(?:->|→) ?{jug}", move.upper())
        if source:
            amount = min(water[source], sizes[target] - water[target])
            water[source] -= amount
            water[target] += amount
        else:
            water[filled or emptied] = sizes[filled] if filled else 0
    return puzzle["target"] in water.values()


def _repair_jugs(item: GymItem) -> None:
    """Upstream's solver uses only the first three jugs."""
    require("No solution" not in item.answer, "the reference finds no solution")


def _repair_knights(item: GymItem) -> None:
    """Upstream makes a board impossible by forbidding a move that the question still allows."""
    logic, facts = item.dataset.game_logic, item.metadata
    board = {a: [b for b in sorted(facts["board"]) if logic.is_knight_move(a, b)] for a in facts["board"]}
    if not facts["is_possible"] and (moves := logic.solve_swap(board, facts["pieces"], facts["start_turn"])):
        item.answer = json.dumps([",".join(move) for move in moves])
    item.data = {"board": board}


def _knights(answer: str, problem: Problem) -> float:
    if problem.answer == "No":
        return same_word(answer, problem)
    start = {square: piece.upper() for square, piece in problem.data["pieces"].items() if piece}
    pieces, turn, other = dict(start), problem.data["start_turn"].upper(), {"W": "B", "B": "W"}
    if _wanders(moves := list_of(str, json_value(answer)), len(json.loads(reference(problem)))):
        return 0.0
    for move in moves:
        colour, source, target = whole(r"([WB]), ?(\w\d), ?(\w\d)", move.upper())
        if not colour == turn == pieces.pop(source, None):
            return 0.0
        if target in pieces or target not in problem.data["board"][source]:
            return 0.0
        pieces[target], turn = turn, other[turn]
    return pieces == {square: other[piece] for square, piece in start.items()}


def _press(button: dict[str, Any], value: int, presses: int) -> int:
    """The light starts red and toggles at every press, also of a button that does nothing in that light."""
    if button["active_state"] not in ("any", ("red", "green")[presses % 2]):
        return value
    size = button["value"]
    return {"add": value + size, "subtract": value - size, "multiply": value * size}[button["type"]]


def _repair_lock(item: GymItem) -> None:
    """Upstream's search never presses an idle button, though that can be a short cut."""
    values = {0}
    for presses in range(len(item.metadata["solution_path"]) - 1):
        values = {_press(button, value, presses) for value in values for button in item.metadata["buttons"]}
        require(item.metadata["target_value"] not in values, "an idle press gives a shorter sequence")


def _lock(answer: str, problem: Problem) -> float:
    """Half credit for a longer sequence."""
    names = steps(r"([ABC]) *+(?:(?:→|->|\\to|\\rightarrow)(?= *[ABC]))?", unbracket(answer))
    shortest = reference(problem).count("→") + 1
    if len(names) > 100 * shortest:
        return 0.0
    buttons, value = {button["name"]: button for button in problem.data["buttons"]}, 0
    for presses, (name,) in enumerate(names):
        value = _press(buttons[name.upper()], value, presses)
    return value == problem.data["target_value"] and graded(len(names) <= shortest, 0.5)


def _boxnet(answer: str, problem: Problem) -> float:
    """Partial credit for the share of boxes that a legal plan delivers."""
    squares = {tuple(map(float, key.split("_"))): list(things) for key, things in problem.data["initial_state"].items()}
    boxes = sum(map(len, squares.values())) // 2
    square, delivered = r"\[ ?(\d{1,3}\.5), ?(\d{1,3}\.5) ?\]", 0
    for plan in list_of(dict, json_value(answer)):
        agents = {tuple(map(float, whole(f"Agent ?{square}", agent))): action for agent, action in plan.items()}
        if len(agents) < len(plan):
            raise Unreadable
        for here, action in agents.items():
            colour, target, *place = whole(rf"move\(box_([^,]+), ?(?:target_([^,]+)|square ?{square})\)", str(action))
            if (box := f"box_{colour}") not in (things := squares.get(here, [])):
                return 0.0
            things.remove(box)
            if target:
                if target != colour or f"target_{colour}" not in things:
                    return 0.0
                things.remove(f"target_{colour}")
                delivered += 1
            elif (there := tuple(map(float, place))) in squares and abs(complex(*here) - complex(*there)) == 1:
                squares[there].append(box)
            else:
                return 0.0
    return graded(delivered == boxes, delivered / boxes)


def _solves_cube(facts: dict[str, Any], turns: list[str]) -> bool:
    from magiccube import Cube

    cube = Cube(facts["cube_size"], hist=False)
    cube.rotate(" ".join([facts["scramble_moves"], *turns]))
    return cube.is_done()


def _repair_cube(item: GymItem) -> None:
    """The scramble undone is a reference for every size; upstream has one for size 3 alone."""
    require(not _solves_cube(item.metadata, []), "the scramble undoes itself")
    turns = reversed(item.metadata["scramble_moves"].split())
    item.answer = " ".join(turn[:-1] if turn.endswith("'") else f"{turn}'" for turn in turns)


def _cube(answer: str, problem: Problem) -> float:
    size = problem.data["cube_size"]
    slices = "MES" if size % 2 else ""
    moves = steps(rf"([1-{size}]?[LRUDFB]w?|[XYZxyz{slices}])(2(?![LRUDFB]))?(')?", answer, flags=0)
    turns = [(face.upper() if face in "xyz" else face) + back for face, twice, back in moves for _ in "." + twice]
    return len(turns) <= MAX_TURNS and _solves_cube(problem.data, turns)


RULES = {
    "boxnet": Rule(_boxnet, keep=("initial_state",)),
    "jugs": Rule(_jugs, _repair_jugs, keep=("puzzle",)),
    "knight_swap": Rule(_knights, _repair_knights, keep=("pieces", "start_turn")),
    "quantum_lock": Rule(_lock, _repair_lock, keep=("buttons", "target_value")),
    "rubiks_cube": Rule(_cube, _repair_cube, keep=("cube_size", "scramble_moves"), slow=True),
    "rush_hour": Rule(_rush_hour, _repair_traffic, keep=("min_moves",)),
    "shortest_path": Rule(_shortest_path, _repair_path),
    "sokoban": Rule(_sokoban, keep=("gamestr",)),
    "tower_of_hanoi": Rule(_hanoi, keep=("num_disks", "num_pegs", "start_peg", "target_peg")),
}
