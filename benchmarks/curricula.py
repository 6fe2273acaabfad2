"""Held-out accuracy against rollouts for each curriculum: the quickstart's model and settings on a ladder of levels.

Finished runs are kept, so the command can be stopped and started again. --jobs 0 only prints what is there.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import comb
from pathlib import Path

import numpy as np
import yaml

LADDERS = Path(__file__).parent / "ladders"


def overrides(mix, steps, evaluations):
    tasks = yaml.safe_load((LADDERS / f"{mix}.yaml").read_text())["tasks"]
    # The held-out set is the two lowest levels of each task. Above them, the model solves almost nothing.
    within_reach = [
        {**task, "label": f"held_out_{at}", "levels": task["levels"][:2] if len(task["levels"]) > 2 else [0, 1]}
        for at, task in enumerate(tasks)
    ]
    schedule = {"max_steps": steps, "eval_steps": steps // evaluations, "lr_scheduler_type": "constant"}
    return {"tasks": tasks, "eval_tasks": within_reach, "save_strategy": "no", **schedule}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def train(folder, keys):
    if not (folder / "report.html").exists():
        words = [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in keys.items()]
        command = [sys.executable, "-m", "rltasks", "train", "quickstart", f"--output_dir={folder}", *words]
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "output.txt").open("w") as log:
            one_core = {**os.environ, "OMP_NUM_THREADS": "1", "RLTASKS_WORKERS": "1"}
            subprocess.run([*command, "--resume_from_checkpoint"], env=one_core, stdout=log, stderr=log, check=True)
        (folder / "model.safetensors").unlink()


def first_reaching(target, spent, accuracy):
    """Where a curve first reaches the target, by linear interpolation; None if it never does."""
    at = next((at for at, value in enumerate(accuracy) if value >= target - 1e-9), None)
    return at and float(np.interp(target, accuracy[at - 1 : at + 1], spent[at - 1 : at + 1]))


def screening_gain(runs, first):
    """Groups with signal per rollout if only those that are mixed after `first` rollouts are finished, over without."""
    groups = [group[2:] for run in runs for line in lines(run / "steps.jsonl") for group in line["groups"]]
    passing = [1 - (comb(right, first) + comb(size - right, first)) / comb(size, first) for right, size in groups]
    spent = sum(first + chance * (size - first) for chance, (_, size) in zip(passing, groups, strict=True))
    return sum(passing) / spent / (sum(0 < right < size for right, size in groups) / sum(size for _, size in groups))


def summarise(root, curricula):
    target, screening = None, []
    for name in curricula:
        runs = sorted(path.parent for path in root.glob(f"{name}-*/report.html"))
        if not runs:
            continue
        evaluations = [lines(run / "evals.jsonl") for run in runs]
        rollouts = np.mean([[line["rollouts"] for line in run] for run in evaluations], axis=0)
        curves = 100 * np.array([[line["accuracy"] for line in run] for run in evaluations])
        signal = np.mean([line["signal"] for run in runs for line in lines(run / "steps.jsonl")])
        screening.append(f"{name} {screening_gain(runs, 2):.2f}x and {screening_gain(runs, 4):.2f}x")
        if target is None:
            target = curves.mean(0)[-1]
            print("| curriculum | seeds | signal", *(f"{n:,.0f}" for n in rollouts), f"{target:.1f}% at |", sep=" | ")
        cells = [f"{column.mean():.1f} ({column.min():.1f}-{column.max():.1f})" for column in curves.T]
        reached = first_reaching(target, rollouts, curves.mean(0))
        print(
            f"| {name}",
            len(runs),
            f"{signal:.0%}",
            *cells,
            "never |" if reached is None else f"{reached:,.0f} |",
            sep=" | ",
        )
    print(f"Screening on 2 and on 4 rollouts would give, in signal per rollout: {'; '.join(screening)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mix", choices=sorted(path.stem for path in LADDERS.glob("*.yaml")))
    parser.add_argument("--curricula", nargs="+", default=["uniform", "threshold", "adaptive"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one core each")
    parser.add_argument("--output", type=Path, default=Path("runs/curricula"))
    args = parser.parse_args()
    root, keys = args.output / args.mix, overrides(args.mix, args.steps, 4)
    if args.jobs:
        with ThreadPoolExecutor(args.jobs) as pool:
            runs = [
                pool.submit(train, root / f"{name}-{seed}", {**keys, "curriculum": name, "seed": seed})
                for seed in args.seeds
                for name in args.curricula
            ]
            for run in runs:
                run.result()
    summarise(root, args.curricula)


if __name__ == "__main__":
    main()
