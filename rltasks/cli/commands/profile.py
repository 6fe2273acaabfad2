"""Find the tasks and levels at which a model is sometimes right, and write a starting recipe."""

import argparse
import sys
from functools import partial
from pathlib import Path

from rltasks.cli import evaluating
from rltasks.errors import ConfigError
from rltasks.evaluation import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    evaluating.add_target_argument(parser)
    parser.add_argument("--size", type=int, default=10, help="problems for each task and level (default: 10)")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="default: recipe.yaml in the output folder")
    evaluating.add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import yaml

    from rltasks.cli import tables
    from rltasks.evaluation import profiling

    if args.recipe and args.recipe.exists():
        raise ConfigError(f"{args.recipe} exists already. Choose another name for the new recipe.")
    found = profiling.profile(
        evaluating.target(args), size=args.size, output=args.output, **options.from_arguments(args)
    )
    evaluating.show(args, found.result.summary, partial(tables.print_profile, verdict=profiling.verdict))
    if found.recipe is None:
        print("No level gives signal, so there is no recipe. Try other tasks, or another model.", file=sys.stderr)
    else:
        path = args.recipe or Path(str(found.result.folder), "recipe.yaml")
        text = yaml.safe_dump(found.recipe, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
        if path.exists() and path.read_text(encoding="utf-8") != text:
            raise ConfigError(f"{path} has been edited, and is kept. Give `--recipe FILE` for a new one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(f"Train on the learnable levels with: rltasks train {path}", file=sys.stderr)
    return evaluating.conclude(found.result)
