"""Compare two evaluations on the problems that they share."""

import argparse

from rltasks.cli import evaluating


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", help="a folder that `rltasks eval` wrote")
    parser.add_argument("after", help="the folder to compare with it")
    evaluating.add_json_argument(parser)


def run(args: argparse.Namespace) -> None:
    from rltasks.cli import tables
    from rltasks.evaluation import compare

    evaluating.show(args, compare(args.before, args.after), tables.print_comparison)
