"""What the evaluation commands share."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rltasks.errors import check_names
from rltasks.evaluation import options

if TYPE_CHECKING:
    from rltasks.evaluation.evaluator import Result
    from rltasks.recipe import Recipe

MUCH_TRUNCATED = 0.2


def add_target_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="+", metavar="TASK_OR_RECIPE", help="a recipe, or one or more tasks")
    parser.set_defaults(overrides=[])
    parser.epilog = "A recipe's environment keys can be set as well, as in --answer_format boxed."


def target(args: argparse.Namespace) -> "Recipe":
    from rltasks.recipe import OWN_KEYS, Recipe, parse_overrides

    overrides = parse_overrides(args.overrides)
    check_names("option", overrides, {*OWN_KEYS, "model_name_or_path", *options.OPTION_NAMES, "size", "output"})
    if len(args.targets) > 1:
        return Recipe("mix", {"tasks": args.targets, **overrides})
    return Recipe.read(args.targets[0], overrides)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the folder to write to, or to resume from (default: a new one under evals/)"
    parser.add_argument("--output", metavar="DIR", default=True, help=text)
    add_json_argument(parser)
    options.add_arguments(parser)


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def show(args: argparse.Namespace, figures: Mapping[str, Any], table: Callable[[Mapping[str, Any]], None]) -> None:
    if args.json:
        print(json.dumps(figures))
    else:
        table(figures)


def conclude(result: "Result") -> int:
    """Warn about truncation, say where the samples are, and return the exit status: 1 if any sample failed."""
    if (truncated := result.summary["truncated"] or 0) >= MUCH_TRUNCATED:
        limit = result.settings["max_completion_length"]
        print(f"{truncated:.0%} of replies were cut at --max-completion-length ({limit:,}).", file=sys.stderr)
    if result.folder:
        print(f"The samples are in {result.folder}.", file=sys.stderr)
    return int(result.summary["failed"] > 0)
