"""Evaluation against loops of `generate`, an endpoint's rate against its ceiling, and the report of a long run."""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import rltasks
from rltasks.evaluation import write_report
from rltasks.evaluation.evaluator import Evaluator
from rltasks.evaluation.options import Options

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.fake_endpoint import completion, endpoint  # noqa: E402
from tests.support.synthetic_run import write_run  # noqa: E402

LATENCY = 0.1  # seconds
TASKS = ["chain_sum", "gcd", "leg_counting", "basic_arithmetic"]


def local(args):
    """Every side runs the same loaded model on the same prompts. Only rltasks' time includes drawing and grading."""
    import torch
    import transformers

    clock = time.process_time if args.cpu_time else time.perf_counter
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model, padding_side="left")
    env = rltasks.mix(args.tasks)

    def ours(size, k):
        options = {"size": size, "k": k, "max_completion_length": args.tokens, "progress": False}
        with tempfile.TemporaryDirectory() as folder:
            return rltasks.evaluate(env, model, tokenizer=tokenizer, output=folder, **options).summary["samples"]

    def batches(prompts, rows, k):
        sampling = {"do_sample": True, "top_k": 0, "num_return_sequences": k} if k > 1 else {"do_sample": False}
        for start in range(0, len(prompts), rows // k):
            inputs = tokenizer(prompts[start : start + rows // k], padding=True, return_tensors="pt").to(device)
            model.generate(**inputs, max_new_tokens=args.tokens, pad_token_id=tokenizer.pad_token_id, **sampling)
        return len(prompts) * k

    def rate(function, *arguments):
        start = clock()
        return function(*arguments) / (clock() - start)

    prompts = [sample.prompt for sample in env.held_out(args.samples, tokenizer)]
    ours(len(args.tasks), 1), batches(prompts[:1], 1, 1)  # start the workers, and warm both up
    groups = args.samples // 8
    cases = [
        ("1 sample, a `generate` call each", rate(batches, prompts[:groups], 1, 1), rate(ours, args.samples, 1)),
        (f"8 samples, batches of {args.rows}", rate(batches, prompts[:groups], args.rows, 8), rate(ours, groups, 8)),
    ]
    print(f"{'samples a second':<36}{'generate':>10}{'rltasks':>10}{'ratio':>8}")
    for name, theirs, own in cases:
        print(f"{name:<36}{theirs:>10.2f}{own:>10.2f}{own / theirs:>7.1f}x")


def serve(addresses):
    with endpoint(lambda *_: completion("<answer>4</answer>"), LATENCY) as server:
        addresses.put(server.url)
        threading.Event().wait()


def remote(args):
    """The time covers requests, grading, writing and the summary, but not drawing the problems."""
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=serve, args=(addresses := context.Queue(),), daemon=True)
    server.start()
    env, url = rltasks.make("chain_sum"), addresses.get()
    rltasks.evaluate(env, "any", base_url=url, size=4, progress=False)
    print(f"{'concurrency':<12}{'requests/s':>12}{'ceiling':>10}{'share':>8}")
    for concurrency in args.concurrency:
        session = Evaluator(env, Options(model="any", base_url=url, concurrency=concurrency))
        samples = env.held_out(50 * concurrency)
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            rate = session.run(samples, folder, progress=False).summary["samples"] / (time.perf_counter() - start)
        print(f"{concurrency:<12}{rate:>12.1f}{concurrency / LATENCY:>10.0f}{rate * LATENCY / concurrency:>8.0%}")
    server.terminate()


def report(args):
    with tempfile.TemporaryDirectory() as folder:
        run = write_run(Path(folder), 10_000, [f"task_{number}" for number in range(100)], levels=8, groups=32)
        start = time.perf_counter()
        page = write_report(run)
        print(f"10,000 steps, 100 tasks: {page.stat().st_size / 1e6:.1f} MB in {time.perf_counter() - start:.1f} s")
        if not (chromium := shutil.which("chromium")):
            print("Install Chromium and playwright to time its opening.")
            return
        from playwright.sync_api import sync_playwright

        with sync_playwright() as driver:
            tab = driver.chromium.launch(executable_path=chromium).new_page()
            start = time.perf_counter()
            tab.goto(page.as_uri(), timeout=0)
            tab.screenshot(timeout=0)
            print(f"Chromium opens and draws it in {time.perf_counter() - start:.1f} s")


def main():
    parts = {"local": local, "endpoint": remote, "report": report}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--samples", type=int, default=128, help="the one-by-one loop runs an eighth of them")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--rows", type=int, default=32, help="in a fixed-size batch")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[16, 32, 64])
    parser.add_argument("--cpu-time", action="store_true", help="for local models on a busy machine")
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)
        print()


if __name__ == "__main__":
    main()
