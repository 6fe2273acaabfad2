"""The one GPU check: the bfloat16 gradient against TRL's, a few steps of the script, and timings. No downloads.

It uses random weights of Qwen2.5-1.5B's architecture, or of another that --architecture names.
Without a GPU it runs small, to check the command itself.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import torch
import transformers

SCRIPT = Path(__file__).parents[1] / "scripts" / "train_grpo.py"


def release():
    gc.collect()
    if harness.CUDA:
        torch.cuda.empty_cache()


def gradient(side, architecture, bf16):
    model, taken = harness.build_model(architecture, "float32"), []

    class Take(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            taken.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))

    settings = {"generate": False, "bf16": bf16, "optim": "sgd", "max_grad_norm": 0}
    trainer = harness.build_trainer(side, model, (160, 64), 0.5, 4, 8, 1, **settings)
    trainer.add_callback(Take())
    trainer.train()
    return taken[0]


def check_gradient(architecture):
    """Two bfloat16 gradients differ by rounding, so each is measured against TRL's in float32."""
    exact, errors = gradient("trl", architecture, False), {}
    for side, bf16 in (("rltasks", False), ("trl", True), ("rltasks", True)):
        release()
        errors[side, bf16] = float((gradient(side, architecture, bf16) - exact).norm() / exact.norm())
        print(f"gradient error, {side} in {'bfloat16' if bf16 else 'float32'}: {errors[side, bf16]:.2e}", flush=True)
    return errors["rltasks", False] < 1e-4 and errors["rltasks", True] < 1.5 * errors["trl", True]


def check_script(architecture):
    with tempfile.TemporaryDirectory() as folder:
        model = harness.build_model(architecture, "bfloat16")
        model.save_pretrained(f"{folder}/model")
        harness.build_tokenizer(model.config.vocab_size).save_pretrained(f"{folder}/model")
        del model
        release()
        options = f"--model_name_or_path {folder}/model --output_dir {folder}/run --max_steps 5 --eval_size 32"
        options += " --save_strategy no --disable_tqdm --gradient_checkpointing true"
        launch = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "1", str(SCRIPT)]
        done = subprocess.run([*launch, *options.split()], capture_output=True, text=True)
        if done.returncode:
            print(done.stderr[-4000:])
            return False
        steps = [json.loads(line)["step"] for line in Path(folder, "run/evals.jsonl").read_text().splitlines()]
    print(f"the script trained, and evaluated at steps {steps}", flush=True)
    return steps == [0, 5]


def time_shapes(args):
    print("shape      trainer  no signal  generate s  update s  peak GiB  generate   update     step")
    for shape in args.shapes:
        lengths, baseline = tuple(map(int, shape.split("/"))), None
        micro_batch = max(harness.GROUP // 2, min(64, 2 ** (args.tokens // sum(lengths)).bit_length() // 2))
        for side, dead_share in (("trl", 0.5), ("rltasks", 0.5), ("rltasks", 0.0)):
            results = []
            for generate, steps in ((True, 2), (False, 4)):  # the update alone is cheap to repeat
                release()
                model = harness.build_model(args.architecture, args.dtype)
                settings = {"generate": generate, "bf16": args.dtype == "float32", "pad_to_multiple_of": args.pad}
                trainer = harness.build_trainer(side, model, lengths, dead_share, 8, micro_batch, steps, **settings)
                results.append(harness.time_steps(trainer))
                del model, trainer
            times = [results[0]["generate"], results[1]["update"]]
            times.append(sum(times))
            baseline = baseline or times
            ratios = " ".join(f"{base / time:7.1f}x" for base, time in zip(baseline, times, strict=True))
            peak = max(result["memory"] for result in results)
            print(
                f"{shape:10} {side:8} {dead_share:9.0%} {times[0]:11.2f} {times[1]:9.3f} {peak:9.1f}  {ratios}",
                flush=True,
            )


def main():
    gpu = harness.CUDA
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", default="qwen2.5-1.5b" if gpu else "tiny", choices=harness.ARCHITECTURES)
    parser.add_argument("--shapes", nargs="*", default=["160/64", "256/512", "1024/1024"] if gpu else ["160/64"])
    parser.add_argument("--dtype", default="float32", help="of the weights; float32 runs under bfloat16 autocast")
    parser.add_argument("--tokens", type=int, default=16384, help="in a micro-batch, at most")
    parser.add_argument("--pad", type=int, help="pad_to_multiple_of; these batches have one length and need none")
    parser.add_argument("--timings-only", action="store_true")
    args = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0", TRL_EXPERIMENTAL_SILENCE="1")
    print(torch.cuda.get_device_name() if gpu else "No GPU: peak memory is the process's so far.", torch.__version__)
    passed = args.timings_only or all([check_gradient(args.architecture), check_script(args.architecture)])
    time_shapes(args)
    sys.exit(0 if passed else "A check failed.")


if __name__ == "__main__":
    main()
