"""List the tasks, or the shipped recipes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filter", nargs="?", default="", help="show only names that contain this")
    parser.add_argument("--recipes", action="store_true", help="list the shipped recipes instead")


def run(args: argparse.Namespace) -> None:
    if args.recipes:
        from rltasks.recipe import shipped_recipes

        names = list(shipped_recipes())
    else:
        from rltasks.sources import list_tasks

        names = list_tasks()
    for name in names:
        if args.filter.lower() in name:
            print(name)
