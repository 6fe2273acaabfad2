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

import numpy as np
from testbed.tasks import FAMILIES

# Each side's first settings, and its share of uniform's rollouts.
SIDES = {
    "uniform": ({"learning_rate": 1e-4, "num_generations": 8, "num_iterations": 1}, 1),
    "rltasks": ({"learning_rate": 2e-4, "num_generations": 4, "curriculum": "adaptive", "replay": 3}, 1 / 4),
}
# The factors by which the search may change each setting. `rltasks` gets only a learning rate.
SEARCHED = {
    "uniform": [{"learning_rate": 0.5}, {"learning_rate": 2}, {"num_generations": 0.5}, {"num_generations": 2}]
    + [{"num_iterations": 2, "learning_rate": 0.5}],
    "rltasks": [{"learning_rate": 0.5}, {"learning_rate": 2}],
}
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

    best, start = SIDES[side][0], None
    for factors in SEARCHED[side]:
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
    for side, (_, share) in SIDES.items():
        half = round(args.batches * share / 16) * 8
        chosen[side] = 2 * half, search(lambda *job: submit(*job).result(), side, half)
        print(f"{family}, {side}: {chosen[side][1]}", flush=True)
    runs = [{side: submit(size, seed, settings) for side, (size, settings) in chosen.items()} for seed in args.seeds]
    return {side: [one[side].result() for one in runs] for side in SIDES}


def column(curves, key):
    """An array by seed and evaluation."""
    return np.array([[key(point) for point in curve] for curve in curves])


COSTS = {
    "rollouts": lambda point: point["rollouts"],
    "tokens": lambda point: point["inferred"] + point["trained"],
    "compute": lambda point: point["inferred"] + TRAINED_COST * point["trained"],
    "CPU time": lambda point: point["seconds"],
}


def summarise(family, sides):
    """Print the curves, and how many times less of each cost our mean curve needs for uniform's final accuracy."""
    accuracy = {side: 100 * column(curves, lambda point: point["accuracy"]) for side, curves in sides.items()}
    print(f"\n{family}")
    for side, curves in sides.items():
        points = zip(column(curves, COSTS["rollouts"])[0], accuracy[side].T, strict=True)
        print(f"  {side}:", "; ".join(f"{at:,}: {v.mean():.1f} ({v.min():.1f}-{v.max():.1f})" for at, v in points))
        tasks = {task: 100 * column(curves, lambda p, t=task: p["tasks"][t]).mean(0) for task in curves[0][0]["tasks"]}
        print("   ", ", ".join(f"{task} {own[0]:.0f} to {own[-1]:.0f}" for task, own in tasks.items()))
    target, ours = accuracy["uniform"].mean(0)[-1], accuracy["rltasks"].mean(0)
    if not (at := int(np.argmax(ours >= target))):
        print(f"  rltasks doesn't rise to {target:.1f}%.")
        return
    for name, key in COSTS.items():
        spent = np.interp(target, ours[at - 1 : at + 1], column(sides["rltasks"], key).mean(0)[at - 1 : at + 1])
        print(f"  {name} to {target:.1f}%: {column(sides['uniform'], key).mean(0)[-1] / spent:.1f}x less")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--batches", type=int, default=1200, help="of 128 rollouts, in a uniform run")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one core each")
    parser.add_argument("--output", type=Path, default=Path("runs/learning"))
    args = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "RLTASKS_WORKERS": "0"}
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool, ThreadPoolExecutor() as threads:
        results = list(threads.map(partial(race, pool, args), args.families))
    for family, sides in zip(args.families, results, strict=True):
        summarise(family, sides)


if __name__ == "__main__":
    main()
