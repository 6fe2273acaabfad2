"""Train from a recipe. Any key can be overridden: --learning_rate 1e-6 --output_dir runs/mine."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="RECIPE", help="the recipe, if not given first (default: quickstart)")
    parser.usage = "rltasks train [RECIPE] [--key value ...]"
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> None:
    from rltasks.recipe import Recipe, parse_overrides

    words = args.overrides
    target = args.config or (words.pop(0) if words and not words[0].startswith("--") else "quickstart")
    recipe = Recipe.read(target, parse_overrides(words))
    env = recipe.environment()  # first, so that a mistake in the tasks is reported before torch loads

    from rltasks.cli.tables import print_before_after
    from rltasks.evaluation.store import SUMMARY, final_evaluation, read_lines
    from rltasks.training.run import train

    config = train(recipe, env).args
    if config.process_index:
        return
    folder = Path(config.output_dir)
    if evaluations := list(read_lines(folder / SUMMARY)):
        print_before_after(evaluations[0], final := final_evaluation(evaluations))
        if final.get("kept"):
            print(f"The model that was kept is the best one, from step {final['step']:,}.")
    print(f"The model is in {folder}. Its report is {folder / 'report.html'}.")
