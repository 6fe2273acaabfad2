"""A whole GRPO step against TRL's trainer, on the same batch. Each contender has a fresh process."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor


def measure(side, lengths, dead_share, args):
    import harness

    model = harness.build_model(args.architecture, args.dtype)
    trainer = harness.build_trainer(
        side, model, lengths, dead_share, args.groups, args.micro_batch, args.steps + 1, bf16=args.dtype == "float32"
    )
    return harness.time_steps(trainer)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", default="smollm2-135m")
    parser.add_argument("--dtype", default="bfloat16", help="of the weights; float32 runs under bfloat16 autocast")
    parser.add_argument("--shapes", nargs="+", default=["160/64", "50/256"], help="prompt/completion tokens")
    parser.add_argument("--groups", type=int, default=4)
    parser.add_argument("--micro-batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=2)
    args = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    print("shape    trainer  no signal   step s  generate s  update s  peak GiB  speed-up")
    for shape in args.shapes:
        lengths, baseline = tuple(map(int, shape.split("/"))), None
        for side, dead_share in (("trl", 0.5), ("rltasks", 0.5), ("rltasks", 0.0)):  # TRL does the same work for any
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                result = pool.submit(measure, side, lengths, dead_share, args).result()
            baseline = baseline or result["step"]
            print(
                f"{shape:8} {side:8} {dead_share:9.0%} {result['step']:8.2f} {result['generate']:11.2f} "
                f"{result['update']:9.2f} {result['memory']:9.2f} {baseline / result['step']:8.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
