"""Train from a recipe. Any key can be overridden: --learning_rate 1e-6 --output_dir runs/mine."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="RECIPE", help="the recipe, if not given first (default: quickstart)")
    parser.usage = "rltasks train [RECIPE] [--key value ...]"
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> None:
    from rltasks.recipe import Recipe, parse_overrides

    words = args.overrides
    target = args.config or (words.pop(0) if words and not words[0].startswith("--") else "quickstart")
    recipe = Recipe.read(target, parse_overrides(words))
    env = recipe.environment()  # a mistake here shows before torch loads

    from rltasks.training.run import train

    train(recipe, env)
