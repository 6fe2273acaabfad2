"""Scoring and dataset building through an environment, beside the plain reasoning-gym calls.

Times are wall-clock, as workers do part of the work: run it on an idle machine. Workers are started beforehand.
"""

import argparse
import os
import random
import subprocess
import sys
import time
import warnings

import datasets
import reasoning_gym
from reasoning_gym.utils import SYSTEM_PROMPTS, extract_answer

import rltasks
from rltasks.workers import worker_count

MIX = """
    base_conversion basic_arithmetic caesar_cipher calendar_arithmetic chain_sum countdown cryptarithm
    fraction_simplification gcd gsm_symbolic knights_knaves leg_counting mini_sudoku n_queens number_sorting
    polynomial_multiplication prime_factorization shortest_path spell_backward word_sorting
""".split()  # noqa: SIM905
CHEAP = ["chain_sum", "gcd", "leg_counting", "products", "spell_backward"]
SLOW_GENERATOR, SLOW_SCORER = "zebra_puzzles", "simple_integration"
GROUP = 8


def seconds(function, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def completions_for(answers, length):
    """A group for each reference: half right, half with a changed character, after reasoning that fills the length."""
    rng, completions = random.Random(0), []
    for answer in answers:
        for at in range(GROUP):
            place = rng.randrange(len(answer))
            given = answer if at % 2 else f"{answer[:place]}{rng.randrange(10)}{answer[place + 1 :]}"
            ending = f"</think>\n<answer>{given}</answer>"
            completions.append(f"<think>{'Let me check this step again. ' * length}"[: length - len(ending)] + ending)
    return completions


def upstream_items(names, count):
    made = [reasoning_gym.create_dataset(name, seed=0, size=count) for name in names]
    return [(dataset := made[at % len(made)], dataset[at]) for at in range(count)]


def our_scoring(names, count, length):
    env = rltasks.mix(names)
    rows = env.dataset(count // GROUP)[:]
    columns = {key: [value for value in values for _ in range(GROUP)] for key, values in rows.items()}
    completions, correctness = completions_for(rows["answer"], length), env.reward_funcs()[0]
    return seconds(lambda: correctness(prompts=columns["prompt"], completions=completions, **columns), 3)


def upstream_scoring(names, count, length):
    items = upstream_items(names, count // GROUP)
    completions = completions_for([item["answer"] for _, item in items], length)

    def run():
        for at, completion in enumerate(completions):
            dataset, item = items[at // GROUP]
            try:  # noqa: SIM105
                dataset.score_answer(extract_answer(completion), item)
            except ValueError:
                pass

    return seconds(run, 3)


def our_dataset(names, count, repeats=1):
    env = rltasks.mix(names)
    env.dataset(4 * worker_count() * len(names))
    return seconds(lambda: env.dataset(count), repeats)


def upstream_dataset(names, count, repeats=1):
    def row(item):
        system = {"role": "system", "content": SYSTEM_PROMPTS["default"]}
        return {"prompt": [system, {"role": "user", "content": item["question"]}], "answer": item["answer"]}

    return seconds(lambda: datasets.Dataset.from_list([row(item) for _, item in upstream_items(names, count)]), repeats)


def slow_work(args):
    return our_dataset([SLOW_GENERATOR], args.slow_rows), our_scoring([SLOW_SCORER], args.slow_answers, args.length)


def slow_work_on_one_worker(args):
    command = [sys.executable, __file__, *sys.argv[1:], "--slow-only"]
    output = subprocess.check_output(command, env={**os.environ, "RLTASKS_WORKERS": "1"})
    return [float(word) for word in output.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--completions", type=int, default=1024)
    parser.add_argument("--length", type=int, default=2000, help="characters in a completion")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--slow-rows", type=int, default=64)
    parser.add_argument("--slow-answers", type=int, default=256)
    parser.add_argument("--slow-only", action="store_true", help="print only the two slow workloads' seconds")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*too few distinct")
    if args.slow_only:
        print(*slow_work(args))
        return

    def show(work, upstream, ours):
        print(f"{work:<58}{upstream * 1000:>12,.1f}{ours * 1000:>12,.1f}{upstream / ours:>8.1f}x", flush=True)

    print(f"{'work':<58}{'upstream ms':>12}{'rltasks ms':>12}{'ratio':>9}")
    scoring = (MIX, args.completions, args.length)
    show(f"score {args.completions:,} completions, {len(MIX)} tasks", upstream_scoring(*scoring), our_scoring(*scoring))
    cheap = (CHEAP, args.rows, 3)
    show(f"build {args.rows:,} rows of cheap tasks", upstream_dataset(*cheap), our_dataset(*cheap))
    building = upstream_dataset([SLOW_GENERATOR], args.slow_rows)
    checking = upstream_scoring([SLOW_SCORER], args.slow_answers, args.length)
    for count, (built, checked) in {1: slow_work_on_one_worker(args), worker_count(): slow_work(args)}.items():
        show(f"build {args.slow_rows} rows of {SLOW_GENERATOR}, workers: {count}", building, built)
        show(f"score {args.slow_answers} of {SLOW_SCORER}, workers: {count}", checking, checked)


if __name__ == "__main__":
    main()
