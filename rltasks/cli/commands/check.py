"""Check a task or recipe for mistakes before training. Exits with 1 on a fault.

Any key of the recipe can be overridden, as with `train`: --max_completion_length 64.
"""

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from rltasks.errors import ConfigError

if TYPE_CHECKING:
    from rltasks.checking.report import Lengths, LevelReport, Report

JSON_FORMAT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TASK_OR_RECIPE")
    parser.add_argument("--levels", nargs="+", metavar="LEVEL", help="a task's levels: `all`, N, or LOWEST HIGHEST")
    parser.add_argument("--tokenizer", metavar="NAME", help="for counting tokens (default: that of the recipe's model)")
    parser.add_argument("--size", type=int, help="problems for each level, at most (default: 128)")
    parser.add_argument("--seconds", type=float, help="time to share among the levels (default: 8)")
    parser.add_argument(
        "--gpu-memory", "--gpu_memory", type=float, metavar="GB", help="of one GPU (default: this machine's, or 80)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> int:
    from rltasks.checking import check_recipe
    from rltasks.recipe import Recipe, parse_overrides

    recipe = Recipe.read(args.target, parse_overrides(args.overrides))
    if args.levels:
        if recipe.keys.get("tasks") != [args.target]:
            raise ConfigError("--levels is for a task. A recipe sets `levels` on each of its tasks.")
        recipe.keys["tasks"] = [{"name": args.target, **parse_overrides(["--levels", *args.levels])}]
    limits = {name: value for name in ("size", "seconds", "gpu_memory") if (value := getattr(args, name)) is not None}
    report = check_recipe(recipe, args.tokenizer, **limits)
    if args.json:
        print(json.dumps({"format": JSON_FORMAT, "ok": report.ok, **asdict(report)}, indent=2))
    else:
        _print(report)
    return int(not report.ok)


def _print(report: "Report") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from rltasks.checking.report import LevelReport

    console = Console(markup=False, highlight=False, emoji=False)  # names and answers are text, never markup
    if not console.is_terminal:
        console.width = 200
    columns = (Column(heading, overflow="fold") for heading in _row(LevelReport("", None)))
    table = Table(*columns, box=None, pad_edge=False, collapse_padding=True)
    for level in report.levels:
        table.add_row(*_row(level).values(), style="red" if level.faults else "yellow" if level.warnings else None)
    console.print(table)
    warnings = [f"{level.place}: {warning}" for level in report.levels for warning in level.warnings]
    findings = [("Memory", "", report.memory), ("Note", "", report.notes)]
    findings += [("Warning", "yellow", warnings), ("FAULT", "red", report.all_faults)]
    for kind, style, lines in findings:
        for line in lines:
            console.print(f"{kind}: {line}", style=style, soft_wrap=True)
    count = len(report.all_faults)
    console.print(f"{count} fault{'s' * (count > 1)} found." if count else "No fault found.")


def _row(level: "LevelReport") -> dict[str, str]:
    """A level's cells, by the heading of their column."""

    def shown(value: float | None, style: str) -> str:
        return "-" if value is None else format(value, style)

    def span(lengths: "Lengths | None") -> str:
        return "-" if lengths is None else f"{lengths.median}/{lengths.longest}"

    return {
        "Task": level.task,
        "Level": shown(level.level, "d"),
        "Gold": shown(level.references, ".0%"),
        "Junk": shown(level.junk, ".2g"),
        "Best\nconstant": shown(level.constant_score, ".0%"),
        "Best\ncopy": shown(level.copy_score, ".0%"),
        "Seen in\ntraining": shown(level.recurring, ".0%"),
        "Distinct": f"{level.distinct}/{level.sampled}",
        "Splits": "both" if level.train and level.test else "train" if level.train else "test" if level.test else "-",
        "Same\nagain": {True: "yes", False: "no", None: "-"}[level.deterministic],
        "ms": shown(level.generation_ms, ".1f"),
        "Prompt": span(level.prompt_tokens),
        "Reply": span(level.reference_tokens),
    }
