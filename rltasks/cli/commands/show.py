"""Show sample prompts and answers of a task or recipe."""

import argparse

from rltasks.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TASK_OR_RECIPE")
    parser.add_argument("-n", "--size", type=int, default=3, help="how many problems (default: 3)")
    parser.add_argument("--level", type=int, help="the difficulty level to show (default: the task's default)")
    parser.add_argument("--split", choices=("train", "test"), help="default: train, where there is one")
    parser.add_argument("--seed", type=int)


def run(args: argparse.Namespace) -> None:
    from rltasks.recipe import Recipe
    from rltasks.sources import load_task

    recipe = Recipe.read(args.target, {} if args.seed is None else {"seed": args.seed})
    is_task = recipe.keys.get("tasks") == [args.target]
    if args.level is not None:
        if not is_task:
            raise ConfigError("--level is for a task. A recipe sets `levels` on each of its tasks.")
        recipe.keys["tasks"] = [{"name": args.target, "levels": args.level}]
    env = recipe.environment()
    if is_task:
        task = env.entries[0].task if env.entries[0].finite else load_task(args.target, {}, ladder=True)
        print(f"{args.target}: levels 0 to {task.levels - 1}")
    for sample in env.samples(args.size, args.split or ("train" if env.training_tasks else "test")):
        print(f"\n--- {sample.problem.task}, level {sample.problem.level}")
        for message in env.prompter().messages(sample.problem):
            print(f"[{message['role']}] {message['content']}")
        print(f"[answer] {'(any valid solution)' if sample.problem.answer is None else sample.problem.answer}")
