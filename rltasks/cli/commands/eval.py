"""Evaluate a model on the held-out problems of a task or recipe."""

import argparse

from rltasks.evaluation import options, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_target_argument(parser)
    parser.add_argument("--size", type=int, help="problems in all (default: 300 generated, and a dataset's test rows)")
    terminal.add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rltasks.evaluation import evaluate, tables

    result = evaluate(terminal.target(args), size=args.size, output=args.output, **options.from_arguments(args))
    terminal.show(args, result.summary, tables.print_summary)
    return terminal.conclude(result)
