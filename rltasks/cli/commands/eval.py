"""Evaluate a model on the held-out problems of a task or recipe."""

import argparse

from rltasks.cli import evaluating
from rltasks.evaluation import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    evaluating.add_target_argument(parser)
    parser.add_argument("--size", type=int, help="number of problems (default: eval_size, or the whole held-out set)")
    evaluating.add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rltasks.cli import tables
    from rltasks.evaluation import evaluate

    result = evaluate(evaluating.target(args), size=args.size, output=args.output, **options.from_arguments(args))
    evaluating.show(args, result.summary, tables.print_summary)
    return evaluating.conclude(result)
