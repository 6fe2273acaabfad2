"""One run on the test bed through `rltasks.GRPOTrainer`, with a count of every token that the model processes."""

import json
import tempfile
import time
from pathlib import Path

import torch
import transformers
import trl

import rltasks
from testbed.tasks import FAMILIES, environment

BATCH = 128  # rollouts that are generated at a time
EVALUATIONS, EVAL_SIZE = 8, 900


class Meter(transformers.TrainerCallback):
    """Records the accuracy and the cost so far at each evaluation. Evaluating itself costs nothing."""

    def __init__(self, model):
        self.cost = {"inferred": 0, "trained": 0, "seconds": 0.0}
        self.curve, self.started = [], None
        model.get_input_embeddings().register_forward_hook(self.count)

    def count(self, module, inputs, output):
        """Inferred tokens are prompts, generated tokens, and the pass that gives the old policy's log-probabilities."""
        if self.started:
            self.cost["trained" if output.requires_grad else "inferred"] += inputs[0].numel()

    def on_step_begin(self, *_, **__):
        self.started = time.process_time()

    def on_step_end(self, *_, **__):
        self.cost["seconds"] += time.process_time() - self.started
        self.started = None

    def on_evaluate(self, *_, metrics, **__):
        tasks = {name.partition("/")[2]: value for name, value in metrics.items() if "accuracy/" in name}
        self.curve.append({"accuracy": metrics["eval_accuracy"], "tasks": tasks, **self.cost})


def train(family, model_folder, batches, seed, *, curriculum="uniform", replay=0, num_iterations=1, **options):
    """Train on this many batches of rollouts, and return the curve. `options` are for `trl.GRPOConfig`."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    steps = batches * (num_iterations + replay)
    with tempfile.TemporaryDirectory() as folder:
        env = environment(family, Path(folder), seed=seed, curriculum=curriculum, replay=replay)
        args = trl.GRPOConfig(
            f"{folder}/run",
            seed=seed,
            max_steps=steps,
            num_iterations=num_iterations,
            per_device_train_batch_size=BATCH,
            per_device_eval_batch_size=2 * BATCH,
            max_completion_length=FAMILIES[family][2],
            lr_scheduler_type="constant",
            eval_strategy="steps",
            eval_steps=steps // EVALUATIONS,
            logging_steps=100,
            save_strategy="no",
            activation_checkpointing=False,
            use_cpu=True,
            bf16=False,
            report_to="none",
            disable_tqdm=True,
            **options,
        )
        trainer = rltasks.GRPOTrainer(str(model_folder), env=env, args=args, eval_size=EVAL_SIZE)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.add_callback(meter := Meter(trainer.model))
        trainer.train()
        lines = map(json.loads, Path(args.output_dir, "evals.jsonl").read_text().splitlines())
        return [{"rollouts": line["rollouts"], **point} for line, point in zip(lines, meter.curve, strict=True)]
