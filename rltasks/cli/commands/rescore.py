"""Score an evaluation's stored completions again, with no model."""

import argparse

from rltasks.evaluation import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="a folder that `rltasks eval` wrote; it stays as it is")
    terminal.add_target_argument(parser)
    parser.add_argument("--output", metavar="DIR", help="a folder for the new result")
    terminal.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from rltasks.evaluation import rescore, tables

    result = rescore(args.folder, terminal.target(args), args.output)
    terminal.show(args, result.summary, tables.print_summary)
    return terminal.conclude(result)
