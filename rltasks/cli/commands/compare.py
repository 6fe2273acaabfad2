"""Compare two evaluations on the problems that they share."""

import argparse

from rltasks.evaluation import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", help="a folder that `rltasks eval` wrote")
    parser.add_argument("after", help="another")
    terminal.add_json_argument(parser)


def run(args: argparse.Namespace) -> None:
    from rltasks.evaluation import compare, tables

    terminal.show(args, compare(args.before, args.after), tables.print_comparison)
