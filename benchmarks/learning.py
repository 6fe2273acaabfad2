"""Rollouts and compute to the final held-out accuracy of uniform GRPO, on a test bed that climbs many levels.

Each side's settings are searched on seed 0, in runs of half the length. The sides are then compared on other seeds.
Finished runs are kept, so the command can be stopped and started again.
"""

import argparse
import json
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from testbed.tasks import FAMILIES

UNIFORM = {"learning_rate": 1e-4, "num_generations": 8, "num_iterations": 1}
OURS = {"learning_rate": 2e-4, "num_generations": 4, "curriculum": "adaptive"}
SIDES = {  # the settings from which each side's search starts
    "uniform": UNIFORM,
    "rltasks": {**OURS, "replay": 3},
    "iterations": {**OURS, "learning_rate": 1e-4, "num_iterations": 4},
    "adaptive": OURS,
    "threshold": {**OURS, "curriculum": "threshold"},
}
SHARE = 1 / 4  # of uniform's rollouts, which every other side gets
# The factors by which the search may change settings. Only uniform gets more than a learning rate.
RATES = [{"learning_rate": 0.5}, {"learning_rate": 2}]
SIZES = [{"num_generations": 0.5}, {"num_generations": 2}, {"num_iterations": 2, "learning_rate": 0.5}]
TRAINED_COST = 3  # a forward and a backward pass, in forward passes


def run(root, family, batches, seed, settings):
    from testbed.teaching import teach
    from testbed.training import train

    warnings.filterwarnings("ignore", "tiny has too few")
    if not (model := root / family / "model").exists():
        teach(family, model)
    name = "-".join(f"{key}={value}" for key, value in {"batches": batches, "seed": seed, **settings}.items())
    if not (path := root / family / f"{name}.json").exists():
        path.write_text(json.dumps(train(family, model, batches, seed, **settings)))
    return json.loads(path.read_text())


def search(curve_of, side, batches):
    """Change one thing at a time, for as long as that raises the mean of the last three evaluations."""

    def score(settings):
        return np.mean([point["accuracy"] for point in curve_of(batches, 0, settings)[-3:]])

    best, start = SIDES[side], None
    for factors in RATES + SIZES * (side == "uniform"):
        if start and any(best[key] != start[key] for key in factors) and len(factors) == 1:
            continue  # the other direction has already helped
        start = best
        while True:
            trial = best | {key: type(best[key])(best[key] * factor) for key, factor in factors.items()}
            if trial["num_generations"] < 2 or score(best) >= score(trial):
                break
            best = trial
    return best


def race(pool, args, family):
    """Each side's curves, one for each seed."""

    def submit(*job):
        return pool.submit(run, args.output, family, *job)

    chosen = {}
    for side in ("uniform", *args.sides):
        half = round(args.batches * (1 if side == "uniform" else SHARE) / 16) * 8
        chosen[side] = 2 * half, search(lambda *job: submit(*job).result(), side, half)
        print(f"{family}, {side}: {chosen[side][1]}", flush=True)
    runs = [{side: submit(size, seed, settings) for side, (size, settings) in chosen.items()} for seed in args.seeds]
    return {side: [one[side].result() for one in runs] for side in chosen}


def column(curves, key):
    """An array by seed and evaluation."""
    return np.array([[key(point) for point in curve] for curve in curves])


COSTS = {
    "rollouts": lambda point: point["rollouts"],
    "tokens": lambda point: point["inferred"] + point["trained"],
    "compute": lambda point: point["inferred"] + TRAINED_COST * point["trained"],
    "CPU time": lambda point: point["seconds"],
}


def percent(point):
    return 100 * point["accuracy"]


def print_curves(family, sides):
    print(f"\n{family}: the mean accuracy after this many rollouts, and its range over the seeds")
    for side, curves in sides.items():
        points = zip(column(curves, COSTS["rollouts"])[0], column(curves, percent).T, strict=True)
        print(f"  {side}:", "; ".join(f"{at:,}: {v.mean():.1f} ({v.min():.1f}-{v.max():.1f})" for at, v in points))
        tasks = {task: 100 * column(curves, lambda p, t=task: p["tasks"][t]).mean(0) for task in curves[0][0]["tasks"]}
        print("   ", ", ".join(f"{task} {own[0]:.1f} to {own[-1]:.1f}" for task, own in tasks.items()))


def savings(uniform, other):
    """For each cost, uniform's total over what the other's mean curve takes to match it. NaN if it never does."""
    target, accuracy = column(uniform, percent).mean(0)[-1], column(other, percent).mean(0)
    if not (at := int(np.argmax(accuracy >= target))):
        return [np.nan] * len(COSTS)
    around = slice(at - 1, at + 1)
    return [
        column(uniform, key).mean(0)[-1] / np.interp(target, accuracy[around], column(other, key).mean(0)[around])
        for key in COSTS.values()
    ]


def plot(results, path):
    figure, (panels,) = plt.subplots(1, len(results), figsize=(3.6 * len(results), 3), squeeze=False, layout="tight")
    for panel, (family, sides) in zip(panels, results.items(), strict=True):
        for side, curves in sides.items():
            thousands, accuracy = column(curves, COSTS["rollouts"])[0] / 1000, column(curves, percent)
            panel.plot(thousands, accuracy.mean(0), label={"rltasks": "adaptive with replay"}.get(side, side))
            panel.fill_between(thousands, accuracy.min(0), accuracy.max(0), alpha=0.2)
        panel.axhline(column(sides["uniform"], percent).mean(0)[-1], color="grey", linestyle=":")
        panel.set(title=family, xlabel="Rollouts (thousands)")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Held-out accuracy (%)")
    panels[0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--sides", nargs="+", choices=list(SIDES)[1:], default=["rltasks"], help="to race with uniform")
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--batches", type=int, default=1200, help="of 128 rollouts, in a uniform run")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one core each")
    parser.add_argument("--output", type=Path, default=Path("runs/learning"))
    args = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "RLTASKS_WORKERS": "0"}
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool, ThreadPoolExecutor() as threads:
        results = dict(zip(args.families, threads.map(partial(race, pool, args), args.families), strict=True))
    for family, sides in results.items():
        print_curves(family, sides)
    for side in args.sides:
        print(f"\n{side}: how many times less than uniform, to uniform's final accuracy")
        table = {family: savings(sides["uniform"], sides[side]) for family, sides in results.items()}
        for family, row in (table | {"mean": np.mean(list(table.values()), axis=0)}).items():
            print(f"  {family}:", ", ".join(f"{name} {ratio:.1f}" for name, ratio in zip(COSTS, row, strict=True)))
    plot(results, args.output / "learning.png")


if __name__ == "__main__":
    main()
