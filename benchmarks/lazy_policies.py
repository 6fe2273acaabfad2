"""What lazy policies earn on every level of every built-in task. docs/lazy-policies.md explains the method.

python benchmarks/lazy_policies.py draw runs/lazy     # stores problems; works with any version of rltasks
python benchmarks/lazy_policies.py play runs/lazy     # plays the policies on them, and prints the worst shares
"""

import argparse
import json
from pathlib import Path

import psutil

import rltasks
from rltasks import workers
from rltasks.errors import TaskError
from rltasks.problems.entries import load_entries
from rltasks.problems.generating import ProblemSpec, generate
from rltasks.sources import list_tasks
from rltasks.task import Problem, split_of, stable_hash

MOST_CHARACTERS = 2_000_000  # of one level's questions
PLAYED, GRADED = 600, 32  # training problems compared with their references, and put through the scorer
LARGE = 100  # problems, from which a share is worth quoting


def worker_seconds():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def draw_level(entry, level, size, seconds):
    """Problems of both splits, with the CPU time of the first draw and the mean of the others."""
    problems, draws, first, start = [], 0, None, worker_seconds()
    while draws < size and sum(len(problem.question) for problem in problems) < MOST_CHARACTERS:
        count = min(size - draws, 1 + draws // 2)
        try:
            made, _ = generate(
                [ProblemSpec(entry, level, None, stable_hash("sweep", draws + at)) for at in range(count)]
            )
            problems += [problem for problem in made if isinstance(problem, Problem)]
        except TaskError as error:
            print(f"{entry.label}, level {level}: {str(error).splitlines()[-1]}", flush=True)
        draws += count
        if first is None:
            first, start = worker_seconds() - start, worker_seconds()
        elif worker_seconds() - start > seconds:
            break
    for problem in problems:
        problem.task, problem.source = entry.label, entry.task.name
    splits = {"train": [], "test": []}
    for problem in problems:
        splits[split_of(getattr(problem, "identity", problem.question))].append(problem.dumps())
    return {"first_s": first, "ms": 1000 * max(0, worker_seconds() - start) / (draws - 1), **splits}


def draw(args):
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.tasks or list_tasks():
        if (path := args.folder / f"{name}.json").exists():
            continue
        levels = {}
        for ladder in (True, False)[: 1 if name.startswith("core:") else 2]:  # a core task's default is its level 0
            (entry,) = load_entries([name], None, climbing=ladder)
            workers.run([workers.Job(entry.handle, id, (), 300)])  # so that loading isn't timed
            for level in entry.levels:
                levels[level if ladder else "default"] = draw_level(entry, level, args.size, args.seconds)
        path.write_text(json.dumps(levels))
        print(name, flush=True)


def play_level(name, level, drawn, grader):
    """For each split, the policy that is most surely above chance."""
    from rltasks.checking.lazy import play  # here, so that `draw` runs with versions that lack it

    def score(problems, answers):
        return [one.score for one in grader.score(problems, answers)]

    train, test = ([Problem.loads(text) for text in drawn[split]] for split in ("train", "test"))
    held_out = list({problem.variant: problem for problem in test}.values())  # as in an evaluation
    row = {"task": name, "level": level, "ms": drawn["ms"], "first_s": drawn["first_s"]}
    for split, problems, graded in (("train", train[:PLAYED], GRADED), ("test", held_out, 2)):
        if problems:
            worst = play(problems, score, graded, seconds=0.1)[0]
            row[split] = worst._asdict() | {"policy": str(worst.policy), "example": None, "sure": worst.sure_excess}
    return row


def play(args):
    rows, grader = [], rltasks.make("chain_sum").grader  # it scores the stored problems of any built-in task
    for name in args.tasks or list_tasks():
        if not (path := args.folder / f"{name}.played").exists():
            levels = json.loads((args.folder / f"{name}.json").read_text())
            path.write_text(json.dumps([play_level(name, level, drawn, grader) for level, drawn in levels.items()]))
        rows += json.loads(path.read_text())
    for split in ("train", "test"):
        played = [(row, row[split]) for row in rows if split in row]
        large = [(row, one) for row, one in played if one["tried"] >= LARGE]
        over = [(row, one) for row, one in large if one["wins"] / one["tried"] - one["chance"] > 0.1]
        sure = [(row, one) for row, one in played if one["sure"] > 0.1 and one["tried"] >= 8]
        print(f"\n{split}: {len(played)} levels, of which {len(large)} have {LARGE} problems or more.")
        print(f"Over 10 points above chance: {len(over)} of those, and beyond doubt {len(sure)} of all the levels.")
        worst = {}
        for row, one in sorted(large + sure, key=lambda pair: pair[1]["chance"] - pair[1]["wins"] / pair[1]["tried"]):
            worst.setdefault(row["task"], (row["level"], one))
        for name, (level, one) in list(worst.items())[: args.top]:
            share = f"{one['wins'] / one['tried']:.0%} of {one['tried']}"
            print(f"| `{name}` | {level} | {one['policy']} | {share} | {one['chance']:.0%} |")
    for key, unit in (("ms", "ms a problem"), ("first_s", "s for a level's first problem")):
        values = sorted(row[key] for row in rows)
        print(
            f"Median {values[len(values) // 2]:.2f} {unit}; 9 in 10 levels under {values[len(values) * 9 // 10]:.2f}."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["draw", "play"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--size", type=int, default=1200, help="problems for each level, at most")
    parser.add_argument("--seconds", type=float, default=0.5, help="CPU time for each level")
    parser.add_argument("--top", type=int, default=20, help="tasks to list for each split")
    args = parser.parse_args()
    {"draw": draw, "play": play}[args.step](args)
