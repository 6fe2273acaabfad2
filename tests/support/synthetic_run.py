"""The files of a training run, from a made-up learner. The report's tests and benchmark use them."""

import json
import math
import random

from rltasks.evaluation.statistics import interval


def write_run(folder, steps=40, tasks=("sums", "gcd", "products"), levels=4, pace=1.0, text="2 + 2", groups=8):
    rng = random.Random(0)

    def chance(step, level):
        return 1 / (1 + math.exp(1.5 * level + 1 - 5 * pace * step / steps))

    def figures(step, own_levels):
        counts = [(rng.random() < chance(step, level), 1) for level in own_levels for _ in range(5)]
        accuracy = sum(right for right, _ in counts) / len(counts)
        return {"accuracy": accuracy, "interval": interval(counts), "n": len(counts), "k": 1}

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "recipe.yaml").write_text(json.dumps({"tasks": tasks, "system_prompt": text}))
    lines = {"steps": [], "evals": [], "samples": []}
    for step in range(steps + 1):
        clock = {"step": step, "rollouts": 8 * groups * step, "seconds": 4.2 * step}
        if step % max(steps // 100, 10) == 0:
            by_level = {str(level): figures(step, [level]) for level in range(levels)}
            by_task = {task: {**figures(step, range(levels)), "levels": by_level} for task in tasks}
            lines["evals"].append({**clock, **figures(step, [*range(levels)] * len(tasks)), "tasks": by_task})
        if not step:
            continue
        arms = [(rng.choice(tasks), rng.randint(0, levels * (step - 1) // steps)) for _ in range(groups)]
        played = [[*arm, sum(rng.random() < chance(step, arm[1]) for _ in range(8)), 8] for arm in arms]
        line = {
            "accuracy": sum(group[2] for group in played) / (8 * groups),
            "signal": sum(0 < group[2] < 8 for group in played) / groups,
            "mean_length": rng.gauss(30, 2),
            "truncated": rng.random() / 10,
            "time": {"draw": 0.05, "generate": 1.5, "score": 0.05, "update": 2.0, "evaluate": 0.5},
        }
        lines["steps"].append({"format": 1, **clock, **line, "groups": played})
        for task, level, right, _ in played[:4]:
            answer = "4" if right > 3 else "5"
            sample = {"question": f"What is {text}?", "completion": f"{text} is <answer>{answer}</answer>"}
            verdict = {"extracted": answer, "answer": "4", "correct": answer == "4", "truncated": False}
            lines["samples"].append({"step": step, "task": task, "level": level, **sample, **verdict})
    for name, own in lines.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in own))
    return folder
