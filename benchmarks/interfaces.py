"""The time of each command's start, and of the Python interfaces at a usual size and at ten times that."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rltasks

TASKS = ["bitwise_arithmetic", "group_anagrams", "largest_island", "rotate_matrix", "dice", "course_schedule"]


def timed(label, function, *args):
    start = time.perf_counter()
    result = function(*args)
    print(f"{label:44} {time.perf_counter() - start:7.3f} s", flush=True)
    return result


def command(*words):
    subprocess.run([sys.executable, *words], check=True, capture_output=True)


def score(env, rows):
    replies = [f"{'So. ' * 200}<answer>{answer}{' 1' * (at % 2)}</answer>" for at, answer in enumerate(rows["answer"])]
    return [function(completions=replies, **rows) for function in env.reward_funcs()]


def play(env, count):
    for _ in range(count):
        env.reset()
        env.step("<answer>1</answer>")


def wait_for_slow_problems():
    """What a trainer waits for problems that take 0.1 s each to make, if it spends two seconds on each batch."""
    stream, waits = rltasks.mix(["zebra_puzzles", "futoshiki"]).stream(), []
    for step in range(6):
        start = time.perf_counter()
        stream.draw(8, step)
        waits.append(time.perf_counter() - start)
        time.sleep(2)
    stream.drawer.close()
    print(f"{'waiting for slow problems, after the first':44} {sum(waits[1:]) / 10:7.2%} of a step")


def memory_over_steps(steps):
    import harness
    import psutil
    import transformers
    import trl

    class Watch(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step % (steps // 5) == 0:
                family = [psutil.Process(), *psutil.Process().children()]
                print(f"step {state.global_step}: {sum(one.memory_info().rss for one in family) >> 20} MiB", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        sizes = {"num_generations": 2, "per_device_train_batch_size": 4, "max_completion_length": 2}
        args = trl.GRPOConfig(folder, max_steps=steps, use_cpu=True, bf16=False, save_strategy="no", **sizes)
        trainer = rltasks.GRPOTrainer(
            harness.build_model("tiny", "float32"),
            args=args,
            env=rltasks.mix([{"name": name, "levels": [0, 1]} for name in ("chain_sum", "gcd")], curriculum="adaptive"),
            processing_class=harness.build_tokenizer(2048),
            callbacks=[Watch()],
        )
        trainer.remove_callback(transformers.ProgressCallback)
        trainer.train()
        from rltasks.evaluation.report import write_report

        timed(f"report of {steps:,} steps", write_report, [Path(folder)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, metavar="STEPS", help="instead, watch memory while a tiny model trains")
    if steps := parser.parse_args().memory:
        return memory_over_steps(steps)
    timed("import rltasks", command, "-c", "import rltasks")
    for words in ("--help", "train --help", "eval --help", "serve --help", "list", "show dice", "check dice"):
        timed(f"rltasks {words}", command, "-m", "rltasks", *words.split())
    env = timed("mix of six tasks", rltasks.mix, TASKS)
    timed("first dataset, with the workers' start", env.dataset, 100)
    for size in (1_000, 10_000):
        rows = timed(f"dataset of {size:,}", env.dataset, size)[:]
        timed(f"rewards for {size:,}", score, env, rows)
        timed(f"held-out set of {size // 4:,}", env.held_out, size // 4)
        timed(f"{size:,} episodes", play, env, size)
    return wait_for_slow_problems()


if __name__ == "__main__":
    main()
