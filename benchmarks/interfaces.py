"""The time of each command's start, and of the Python interfaces at a usual size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import rltasks
from rltasks.evaluation import write_report

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.fake_endpoint import completion, endpoint  # noqa: E402
from tests.support.serving import Command, client  # noqa: E402
from tests.support.synthetic_run import write_run  # noqa: E402

TASKS = ["bitwise_arithmetic", "group_anagrams", "largest_island", "rotate_matrix", "dice", "course_schedule"]


def timed(label, function, *args):
    start = time.perf_counter()
    result = function(*args)
    print(f"{label:44} {time.perf_counter() - start:7.3f} s", flush=True)
    return result


def command(folder, *words):
    subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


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
    stream.sampler.prefetcher.discard()
    print(f"{'waiting for slow problems, after the first':44} {sum(waits[1:]) / 10:7.2%} of a step")


def commands(folder, url):
    """Each command on a small job, so that its time is its start."""
    import harness

    harness.build_model("tiny", "float32").save_pretrained(folder / "model")
    harness.build_tokenizer(2048).save_pretrained(folder / "model")
    timed("import rltasks", command, folder, "-c", "import rltasks")
    for words in (
        "--help",
        "train --help",
        "list",
        "show dice",
        "check dice",
        f"eval dice --size 8 --output one --model any --base-url {url}",
        f"profile dice --size 1 --model any --base-url {url}",
        "rescore one dice --output two",
        "compare one two",
        "report one",
        "train dice --max_steps 1 --max_completion_length 2 --eval_size 8 --model_name_or_path model",
    ):
        timed(f"rltasks {words:.30}", command, folder, "-m", "rltasks", *words.split())


def play_served(url, count):
    with client(url) as session:
        session.reset(seed=count)
        for _ in range(count):
            session.step("1")
            session.reset()


def calls(folder, url, served):
    env = timed("mix of six tasks", rltasks.mix, TASKS)
    timed("first dataset, with the workers' start", env.dataset, 100)
    evaluate = partial(rltasks.evaluate, env, "any", base_url=url, progress=False)
    evaluate(size=8)
    for size in (1_000, 10_000):
        rows = timed(f"dataset of {size:,}", env.dataset, size)[:]
        timed(f"rewards for {size:,}", score, env, rows)
        timed(f"held-out set of {size // 4:,}", env.held_out, size // 4)
        timed(f"{size:,} episodes", play, env, size)
        timed(f"{size:,} served episodes", play_served, served, size)
        timed(f"evaluation of {size // 4:,}", partial(evaluate, size=size // 4, output=folder / f"eval-{size}"))
        timed(f"report of {size:,} steps", write_report, write_run(folder / f"run-{size}", size, TASKS))


def main():
    with tempfile.TemporaryDirectory() as folder, endpoint(lambda *_: completion("<answer>4</answer>")) as model:
        with timed("rltasks serve, until it listens", Command, *TASKS) as server:
            calls(Path(folder), model.url, server.url)
        commands(Path(folder), model.url)
    wait_for_slow_problems()


if __name__ == "__main__":
    main()
