"""Tasks whose answer is a grid, or is read off one."""

import re
from collections.abc import Callable
from itertools import chain, product

from rltasks.sources.gym.arithmetic import rounds
from rltasks.sources.gym.parsing import grid, number_grid
from rltasks.sources.gym.rule import GymItem, Rule, by_position, compared_as, reference, require
from rltasks.sources.gym.texts import same_word
from rltasks.task import Problem

LEAST_TICKS = 3  # that a modulo_grid must show

_REMAINDERS: list[Callable[[int, int, int], int]] = [
    lambda x, y, divisor: (x + y) % divisor,
    lambda x, y, divisor: abs(x - y) % divisor,
    lambda x, y, divisor: x * y % divisor,
    pow,
]
_INEQUALITIES = str.maketrans(dict.fromkeys("<>∧∨^v", " "))


def _cells(answer: str, wanted: str, weight: float) -> float:
    """Read the answer as a grid of the reference's shape, and compare them cell by cell."""
    rows = grid(wanted)
    given, right = (list(chain(*number_grid(text, len(rows), len(rows[0])))) for text in (answer, wanted))
    return by_position(given, right, weight)


def _matrix(answer: str, problem: Problem) -> float:
    return _cells(answer, reference(problem), 0)


def _sudoku(answer: str, problem: Problem) -> float:
    return _cells(answer.translate(_INEQUALITIES), reference(problem).translate(_INEQUALITIES), 0.9)


def _repair_board(item: GymItem) -> None:
    item.data = {"plain": not re.search(r"""[][(){},'"\s]""", "".join(item.dataset.config.board_format_opts.alphabet))}


def _board(answer: str, problem: Problem) -> float:
    """Compare cells. If the config's alphabet has commas, quotes or brackets, compare the exact text instead."""
    if not problem.data["plain"]:
        return answer == reference(problem).strip()
    wanted = grid(reference(problem))
    return grid(answer, len(wanted[0])) == wanted


def _marks(text: str) -> list[str]:
    return ["".join(row) for row in grid(text.replace("\ufe0f", ""))]


def _drop_if_two_patterns_fit(item: GymItem) -> None:
    rows = item.question.partition("\n\n")[2].split()
    ticks, crosses, holes = (
        [(x, y) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == mark] for mark in "✅❌❔"
    )
    require(len(ticks) >= LEAST_TICKS, "it shows too little of the pattern")
    hidden = [item.answer.split()[y][x] == "✅" for x, y in holes]
    for remainder, divisor in product(_REMAINDERS, range(2, item.dataset.config.max_divisor + 1)):
        target = remainder(*ticks[0], divisor)
        differs = [remainder(*hole, divisor) == target for hole in holes] != hidden
        if differs and all(remainder(*tick, divisor) == target for tick in ticks):
            require(any(remainder(*cross, divisor) == target for cross in crosses), "another pattern fits")


def _state_edges(item: GymItem) -> None:
    if any(item.metadata[side] % item.metadata["pool_size"] for side in ("rows", "cols")):
        item.add_note("Where the kernel overhangs the last rows or columns, pool the elements that it covers.")


def _pooled(answer: str, problem: Problem) -> float:
    exact = problem.data["solution"]
    given = number_grid(answer, len(exact), len(exact[0]))
    return all(rounds(a, b, 2) for a, b in zip(chain(*given), chain(*exact), strict=True))


def _kakurasu(answer: str, problem: Problem) -> float:
    sums = problem.data["row_sums"], problem.data["col_sums"]
    rows = number_grid(answer, *map(len, sums))
    weighed = tuple(
        [sum(place * cell for place, cell in enumerate(line, 1)) for line in lines]
        for lines in (rows, zip(*rows, strict=True))
    )
    return set(chain(*rows)) <= {0, 1} and weighed == sums


def _survo(answer: str, problem: Problem) -> float:
    puzzle = problem.data["puzzle"]
    rows = number_grid(answer, len(puzzle), len(puzzle))
    cells = list(zip(chain(*rows), chain(*puzzle), strict=True))
    return (
        all(cell == clue for cell, clue in cells if clue)
        and sorted(cell for cell, clue in cells if not clue) == sorted(problem.data["candidate_numbers"])
        and all(sum(line[:-1]) == line[-1] for line in chain(rows, zip(*rows, strict=True)))
    )


def _repair_queens(item: GymItem) -> None:
    item.data = {"columns": [row.index("Q") if "Q" in row else None for row in item.metadata["puzzle"]]}


def _queens(answer: str, problem: Problem) -> float:
    size = len(placed := problem.data["columns"])
    rows = grid(answer.upper(), size)
    if len(rows) != size or any(len(row) != size or row.count("_") != size - 1 or "Q" not in row for row in rows):
        return 0.0
    columns = [row.index("Q") for row in rows]
    return all(old in (None, new) for old, new in zip(placed, columns, strict=True)) and all(
        len({column + slope * row for row, column in enumerate(columns)}) == size for slope in (-1, 0, 1)
    )


def _repair_halting(item: GymItem) -> None:
    """Upstream labels a board by the patterns that it meant to place, and never runs the game."""
    import numpy as np

    cells = re.findall("[01]", item.question.partition("Initial board:")[2])
    board = np.array(cells, dtype=np.int8).reshape(item.metadata["grid_size_x"], item.metadata["grid_size_y"])
    for _ in range(item.metadata["simulation_steps"]):
        band = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
        block = band + np.roll(band, 1, 1) + np.roll(band, -1, 1)
        board = ((block == 3) | ((block == 4) & (board == 1))).astype(np.int8)
    item.answer = str(not board.any())


def _repair_capture(item: GymItem) -> None:
    board = item.metadata["board"]
    empty = [(row, column) for row, line in enumerate(board) for column, cell in enumerate(line) if cell == "."]
    captures = [point for point in empty if item.dataset._would_capture(board, *point, "X")]
    require(len(captures) == 1, "several moves capture")
    item.answer = f"{chr(ord('A') + captures[0][1])}{len(board) - captures[0][0]}"


_MATRIX_NOTE = (
    "Rotations are clockwise. A horizontal mirror reverses the order of the rows, and a vertical mirror the order of "
    "the columns."
)

RULES = {
    "arc_agi": Rule(_board, _repair_board),
    "binary_matrix": Rule(_matrix),
    "futoshiki": Rule(_sudoku),
    "game_of_life": Rule(lambda answer, problem: _cells(answer, reference(problem), 1)),
    "game_of_life_halting": Rule(same_word, _repair_halting),
    "kakurasu": Rule(_kakurasu, keep=("row_sums", "col_sums")),
    "manipulate_matrix": Rule(_matrix, note=_MATRIX_NOTE),
    "mini_sudoku": Rule(_sudoku),
    "modulo_grid": Rule(compared_as(_marks), reword=_drop_if_two_patterns_fit),
    "n_queens": Rule(_queens, _repair_queens),
    "pool_matrix": Rule(_pooled, keep=("solution",), reword=_state_edges),
    "rearc": Rule(_board, _repair_board),
    "rotate_matrix": Rule(_matrix),
    "sudoku": Rule(_sudoku),
    "survo": Rule(_survo, keep=("puzzle", "candidate_numbers")),
    "tsumego": Rule(same_word, _repair_capture),
}
