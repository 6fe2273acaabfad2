"""Training time to the same held-out accuracy: our trainer and curriculum against TRL's trainer with uniform sampling.

Both get the quickstart's model and hyperparameters, the same ladder and rewards, and the same evaluation, during which
the clock is stopped.
"""

import argparse
import tempfile
import time

import torch
import transformers
import trl
from curricula import overrides

import rltasks
from rltasks.chat.template import Template
from rltasks.engine.generation import generate_completions as generate
from rltasks.episodes.tokens import TokenPolicy
from rltasks.evaluation.runner import attempts_at, run_attempts
from rltasks.evaluation.statistics import summarise
from rltasks.recipe import Recipe
from rltasks.training.configs import build_configs, check_options


class Stopwatch(transformers.TrainerCallback):
    def __init__(self, env, tokenizer, args):
        self.env, self.template, self.args = env, Template(tokenizer), args
        self.samples = env.held_out(400, tokenizer)
        self.seconds, self.accuracy, self.step = 0.0, 0.0, 0

    def on_step_begin(self, *_, **__):
        self.start = time.perf_counter()

    def on_step_end(self, args, state, control, model, **_):
        self.seconds, self.step = self.seconds + time.perf_counter() - self.start, state.global_step
        if state.global_step % self.args.every == 0:
            limit = args.max_completion_length
            config = transformers.GenerationConfig(max_new_tokens=limit, eos_token_id=self.template.stop_tokens)
            policy = TokenPolicy(self.template, lambda ids: (generate(model, ids, config), None), limit, 200)
            with torch.autocast(model.device.type, enabled=args.bf16, dtype=torch.bfloat16):
                self.accuracy = summarise(run_attempts(self.env, attempts_at(self.samples), policy))["accuracy"]
            print(f"  step {self.step}, {self.seconds:.0f} s: {self.accuracy:.1%}", flush=True)
            control.should_training_stop = self.accuracy >= self.args.target or self.seconds > self.args.limit


def race(side, seed, args):
    keys = {**overrides(args.mix, 200, 1), "seed": seed, "eval_steps": None, "logging_strategy": "no"}
    if side == "trl":
        keys |= {"per_device_train_batch_size": args.micro_batch, "gradient_accumulation_steps": 64 // args.micro_batch}
    with tempfile.TemporaryDirectory() as folder:
        keys |= {"curriculum": "uniform" if side == "trl" else args.curriculum, "output_dir": folder}
        recipe = Recipe.read("quickstart", keys)
        env, (config, model) = recipe.environment(), build_configs(check_options(recipe.options))
        if side == "trl":
            trainer = trl.GRPOTrainer(model.model_name_or_path, env.reward_funcs(), config, env.dataset(1600))
        else:
            trainer = rltasks.GRPOTrainer(model.model_name_or_path, args=config, env=env, eval_size=0)
        trainer.remove_callback(transformers.ProgressCallback)
        trainer.add_callback(watch := Stopwatch(env, trainer.processing_class, args))
        trainer.train()
    reached = "reached" if watch.accuracy >= args.target else "had not reached"
    print(
        f"seed {seed}: {side} {reached} {args.target:.0%} after {watch.step} steps and {watch.seconds:.0f} s",
        flush=True,
    )
    return watch.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mix", default="confirm")
    parser.add_argument("--curriculum", default="adaptive")
    parser.add_argument("--target", type=float, default=0.2)
    parser.add_argument("--every", type=int, default=4, help="steps between evaluations")
    parser.add_argument("--limit", type=float, default=1200, help="seconds of training after which a side gives up")
    parser.add_argument("--micro-batch", type=int, default=4, help="TRL's: its fastest on two CPU cores")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    ours, theirs = zip(*((race("rltasks", seed, args), race("trl", seed, args)) for seed in args.seeds), strict=True)
    print(f"TRL's time over ours, summed over the seeds: {sum(theirs) / sum(ours):.1f}x")


if __name__ == "__main__":
    main()
