"""Tokens through the model in one GRPO step, by phase, beside TRL's trainer. Counts are the same on any machine."""

import argparse
import os
from collections import Counter

import harness

PHASES = ("prefill", "decode", "update")


def count(side, lengths, dead_share, args):
    model, counts = harness.build_model("counting", "float32"), Counter()

    def add(module, inputs, output):
        phase = "update" if output.requires_grad else "decode" if inputs[0].shape[1] == 1 else "prefill"
        counts[phase] += inputs[0].numel()

    model.get_input_embeddings().register_forward_hook(add)
    settings = {"bf16": False, "generation_kwargs": {"min_new_tokens": lengths[1]}}
    harness.build_trainer(side, model, lengths, dead_share, args.groups, args.micro_batch, 1, **settings).train()
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["256/1024", "1024/256"], help="prompt/completion tokens")
    parser.add_argument("--groups", type=int, default=4)
    parser.add_argument("--micro-batch", type=int, default=8)
    args = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    print("shape     trainer  no signal", *(f"{phase:>8}" for phase in PHASES))
    for shape in args.shapes:
        for side, dead_share in (("trl", 0.5), ("rltasks", 0.0), ("rltasks", 0.5)):
            counts = count(side, tuple(map(int, shape.split("/"))), dead_share, args)
            print(f"{shape:9} {side:8} {dead_share:9.0%}", *(f"{counts[phase]:8,}" for phase in PHASES), flush=True)


if __name__ == "__main__":
    main()
