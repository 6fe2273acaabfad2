"""Write one offline HTML page on training runs or evaluations, finished or not."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="RUN_DIR", help="give several folders to compare them")
    parser.add_argument("--output", metavar="FILE", help="default: report.html in the first folder")


def run(args: argparse.Namespace) -> None:
    from rltasks.evaluation.report import write_report

    print(write_report(args.folders, args.output))
