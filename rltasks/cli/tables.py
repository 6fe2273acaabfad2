"""Tables for the terminal."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Figures = Mapping[str, Any]


def print_before_after(before: Figures, after: Figures) -> None:
    """Print each task's accuracy in two evaluations, which are lines of `evals.jsonl`."""
    tasks = [(task, before["tasks"].get(task, {}), figures) for task, figures in after["tasks"].items()]
    rows = [
        [name, f"{new['n']:,}", _accuracy(old), _accuracy(new), _change(old.get("accuracy"), new["accuracy"])]
        for name, old, new in [*tasks, ("all", before, after)]
    ]
    _print("Held-out accuracy, with 95% intervals", ["task", "problems", "before", "after", "change"], rows)


def print_summary(summary: Figures) -> None:
    k = summary["k"]
    extra = {"unreadable": _share, "truncated": _share, **({"failed": "{:,}".format} if summary["failed"] else {})}
    rows = [
        [
            name,
            f"{figures['n']:,}",
            _accuracy(figures),
            *([_share(figures["pass_at"].get(str(k)))] if k > 1 else []),
            *(show(figures[key]) for key, show in extra.items()),
        ]
        for name, figures in [*_tasks_and_levels(summary), ("all", summary)]
    ]
    columns = ["task", "n", *([f"avg@{k}", f"pass@{k}"] if k > 1 else ["accuracy"]), *extra]
    _print("Accuracy, with 95% intervals", columns, rows)
    print(
        f"{summary['samples']:,} samples, {summary['failed']:,} failed. "
        f"Tokens: {summary['prompt_tokens']:,} in prompts, {summary['completion_tokens']:,} in completions."
    )


def print_profile(summary: Figures, verdict: Callable[[Figures], str]) -> None:
    rows = [
        [task, level, _accuracy(own), _share(own["signal"]), _share(own["truncated"]), verdict(own)]
        for task, figures in summary["tasks"].items()
        for level, own in figures["levels"].items()
    ]
    title = "Signal: the share of problems with right and wrong attempts"
    _print(title, ["task", "level", "accuracy", "signal", "truncated", "verdict"], rows)


def print_comparison(comparison: Figures) -> None:
    rows = [
        [
            name,
            f"{figures['n']:,}",
            _share(figures["before"]),
            _share(figures["after"]),
            _change(figures["before"], figures["after"]),
            " to ".join(_change(0, end) for end in figures["interval"]),
            f"{figures['better']:,}/{figures['worse']:,}",
        ]
        for name, figures in [*comparison["tasks"].items(), ("all", comparison)]
    ]
    columns = ["task", "n", "before", "after", "change", "interval", "better/worse"]
    _print("Change in points, with paired 95% intervals", columns, rows)


def _tasks_and_levels(summary: Figures) -> Iterator[tuple[str, Figures]]:
    for task, figures in summary["tasks"].items():
        yield task, figures
        if len(figures["levels"]) > 1:
            yield from ((f"  level {level}", own) for level, own in figures["levels"].items())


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
