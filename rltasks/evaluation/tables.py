"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Figures = Mapping[str, Any]


def print_before_after(before: Figures, after: Figures) -> None:
    """Accuracy per task at two lines of `evals.jsonl`."""
    tasks = [(task, before["tasks"].get(task, {}), figures) for task, figures in after["tasks"].items()]
    rows = [
        [name, f"{new['n']:,}", _accuracy(old), _accuracy(new), _change(old.get("accuracy"), new["accuracy"])]
        for name, old, new in [*tasks, ("all", before, after)]
    ]
    _print("Held-out accuracy, with 95% intervals", ["task", "problems", "before", "after", "change"], rows)


def _print(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(columns[0], overflow="fold")
    for column in columns[1:]:
        table.add_column(column, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row))  # a task's label is not markup
    Console().print(table)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _accuracy(figures: Figures) -> str:
    if figures.get("accuracy") is None:
        return "-"
    low, high = figures["interval"]
    return f"{_share(figures['accuracy'])} ({100 * low:.1f}-{100 * high:.1f})"


def _change(before: float | None, after: float | None) -> str:
    return "-" if before is None or after is None else f"{100 * (after - before):+.1f}"
