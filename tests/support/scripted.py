"""Trainers whose model's replies are written by the test."""

import itertools

import trl

import rltasks
from tests.support.tiny import config


def script(trainer, replies):
    """Give each row the next of these replies, in which `{}` stands for the sum that its prompt asks for.

    A reply is followed by an EOS, unless it ends in `...`.
    """
    tokenizer, turns = trainer.processing_class, itertools.cycle(replies)

    def generate(prompts, *_):
        rows = []
        for prompt in prompts:
            terms = tokenizer.decode(prompt).rpartition("What is ")[2].partition("?")[0]
            text = next(turns).replace("{}", str(sum(map(int, terms.split(" + ")))))
            ending = [] if text.endswith("...") else [tokenizer.eos_token_id]
            rows.append(tokenizer.encode(text, add_special_tokens=False) + ending)
        return rows, None, None

    trainer._generate_single_turn = generate
    return trainer


def build(kind, model, env, folder, rows=8, tokenizer=None, as_text=False, extra=(), **options):
    """One step on one batch, with `rltasks.GRPOTrainer(env=...)` ("env"), ours on a dataset ("ours") or TRL's."""
    settings = {"max_steps": 1, "per_device_train_batch_size": rows, "gradient_accumulation_steps": 1}
    args = config(folder, **{**settings, "max_completion_length": 64, **options})
    if kind == "env":
        return rltasks.GRPOTrainer(model, list(extra), args, env=env, eval_size=0, processing_class=tokenizer)
    dataset = env.dataset(rows, tokenizer=tokenizer if as_text else None)
    trainer = rltasks.GRPOTrainer if kind == "ours" else trl.GRPOTrainer
    return trainer(model, [*env.reward_funcs(64), *extra], args, dataset, processing_class=tokenizer)


def batch_of(trainer, replies):
    """Train, and return the batch that TRL's loss was given."""
    batches, make = [], script(trainer, replies)._generate_and_score_completions
    trainer._generate_and_score_completions = lambda inputs: batches.append(make(inputs)) or batches[-1]
    trainer.train()
    return batches[0]
