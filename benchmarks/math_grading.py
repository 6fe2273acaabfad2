"""Answers graded per second against TRL's `accuracy_reward`, and the memory that opening a large file takes.

--data is a folder with gsm8k/test.jsonl and gsm8k/model_solutions.jsonl (openai/grade-school-math) and
math500/test.jsonl (MATH-500). Each side grades each (completion, gold) pair once, after a warm-up on other problems.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import rltasks

BATCH = 64
FORMS = ("N", "-N.5", r"\frac{N}{7}", r"N\sqrt{2}", r"N\pi", "x^2+N", "(N,1)", r"[N,\infty)", "x+2y=N")
WARM_UP = [(rf"\boxed{{{one.replace('N', '901')}}}", other.replace("N", "902")) for one in FORMS for other in FORMS]
OUR_OPENER = ("import pyarrow, rltasks.environment, rltasks.sources.hf", "rltasks.make('hf:' + path)")
OPENERS = {
    "rltasks": OUR_OPENER,
    "rltasks, from its cache": OUR_OPENER,
    "datasets": ("import datasets", "datasets.load_dataset('json', data_files=path, cache_dir=path + '.cache')"),
    "datasets, mapped to prompts": (
        "import datasets",
        "datasets.load_dataset('json', data_files=path, cache_dir=path + '.mapped').map(lambda row: "
        "{'prompt': [{'role': 'user', 'content': row['question']}], 'answer': row['answer'].split('####')[-1]})",
    ),
}
MEASURE = """
import sys, time
{}
def peak():
    return next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM')) / 1024
path, before, start = sys.argv[1], peak(), time.process_time()
{}
print(peak() - before, time.process_time() - start)
"""


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def box(output):
    """`accuracy_reward` finds no answer outside LaTeX, so only this form makes it compare anything."""
    work, label, answer = output.rpartition("A: ")
    return rf"{work}\boxed{{{answer}}}" if label else output


def workloads(data):
    """Each workload's answer format, and its (completion, gold, label) cases."""
    golds = {row["question"]: row["answer"].rpartition("####")[2].strip() for row in read(data / "gsm8k/test.jsonl")}
    outputs = [
        (output["solution"], golds[row["question"]], output["is_correct"])
        for row in read(data / "gsm8k/model_solutions.jsonl")
        for output in row.values()
        if isinstance(output, dict)
    ]
    rows = read(data / "math500/test.jsonl")
    right = [(row["solution"], row["answer"], True) for row in rows]
    wrong = [
        (row["solution"], other["answer"], False)
        for row, other in zip(rows, rows[1:], strict=False)
        if row["answer"] != other["answer"]
    ]
    return {
        "GSM8K model outputs": ("plain", outputs),
        "the same, with `A: 26` boxed": ("boxed", [(box(text), *rest) for text, *rest in outputs]),
        "MATH solutions, own gold": ("boxed", right),
        "MATH solutions, another's gold": ("boxed", wrong),
    }


def our_grader(answer_format, golds, folder):
    path = folder / "test.jsonl"
    path.write_text(
        "".join(json.dumps({"question": f"Problem {at}", "answer": g}) + "\n" for at, g in enumerate(golds))
    )
    env = rltasks.make(f"hf:{path}", answer_format=answer_format)
    reward, column = env.reward_funcs()[0], [sample.problem.dumps() for sample in env.samples(split="test")]
    return lambda completions, rows: reward(completions=completions, problem=column[rows])


def their_grader(golds):
    from trl.rewards import accuracy_reward

    column = [f"${gold}$" for gold in golds]  # it misreads many bare golds
    return lambda completions, rows: accuracy_reward(completions=completions, solution=column[rows])


def cpu_time():
    """Of this process and its workers."""
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def measure(grade, cases):
    """Answers per second, by the clock and by CPU time, and the share that agrees with the labels."""
    completions = [[{"role": "assistant", "content": case[0]}] for case in [*cases, *WARM_UP]]
    grade(completions[len(cases) :], slice(len(cases), None))
    scores, cpu, start = [], cpu_time(), time.perf_counter()
    for at in range(0, len(cases), BATCH):
        rows = slice(at, min(at + BATCH, len(cases)))
        scores += grade(completions[rows], rows)
    seconds, cpu = time.perf_counter() - start, cpu_time() - cpu
    agreement = sum(score == label for score, (_, _, label) in zip(scores, cases, strict=True)) / len(cases)
    return len(cases) / seconds, len(cases) / cpu, agreement


def grading(data, folder):
    print(f"{'workload':32}{'answers':>8}{'ours/s':>9}{'TRL/s':>8}{'ratio':>7}{'by CPU':>8}{'ours ok':>9}{'TRL ok':>8}")
    for name, (answer_format, cases) in workloads(data).items():
        cases = list(dict.fromkeys(cases))
        golds = [case[1] for case in [*cases, *WARM_UP]]
        ours, theirs = measure(our_grader(answer_format, golds, folder), cases), measure(their_grader(golds), cases)
        print(
            f"{name:32}{len(cases):8}{ours[0]:9,.0f}{theirs[0]:8,.0f}{ours[0] / theirs[0]:6.1f}x"
            f"{ours[1] / theirs[1]:7.1f}x{ours[2]:9.1%}{theirs[2]:8.1%}"
        )


def opening(rows, folder):
    print(f"{'opened by':28}{'rows':>11}{'file MB':>9}{'added peak MB':>15}{'CPU s':>7}")
    story = "A baker sells loaves in the morning and rolls in the afternoon, and counts the takings at night. " * 2
    for count in (rows // 10, rows):
        path = folder / f"{count}.jsonl"
        with path.open("w") as file:
            file.writelines(f'{{"question": "{story}What is {n} + 7?", "answer": "{n + 7}"}}\n' for n in range(count))
        for name, code in OPENERS.items():
            run = subprocess.run([sys.executable, "-c", MEASURE.format(*code), path], capture_output=True, check=True)
            memory, seconds = map(float, run.stdout.split())
            print(f"{name:28}{count:11,}{path.stat().st_size / 2**20:9.0f}{memory:15.0f}{seconds:7.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, grading is left out")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large file; 0 leaves it out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HF_DATASETS_CACHE"] = folder
        if args.data:
            grading(args.data, Path(folder))
        if args.rows:
            opening(args.rows, Path(folder))


if __name__ == "__main__":
    main()
