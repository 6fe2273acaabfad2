"""Score an evaluation's stored completions again, with no model."""

import argparse

from rltasks.cli import evaluating


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="a folder that `rltasks eval` wrote; it stays as it is")
    evaluating.add_target_argument(parser)
    parser.add_argument("--output", metavar="DIR", help="a folder for the new result")
    evaluating.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from rltasks.cli import tables
    from rltasks.evaluation import rescore

    result = rescore(args.folder, evaluating.target(args), args.output)
    evaluating.show(args, result.summary, tables.print_summary)
    return evaluating.conclude(result)
