"""Run by test_distributed.py, on two ranks under each accelerate config. It fails by raising."""

import os
import sys
from pathlib import Path

import torch
import trl
from safetensors.torch import load_file
from test_trainer import lines, own_trainer, small
from tiny import assert_same_gradients, replay, tiny_model

import rltasks

folder, model_path, rank = Path(sys.argv[1]), sys.argv[2], int(os.environ["RANK"])
tiny_model().save_pretrained(start := folder / f"start-{rank}")
if torch.cuda.device_count() < 2:
    os.environ["LOCAL_RANK"] = "0"
    torch.distributed.init_process_group("gloo")


def change(trainer_class):
    """What two steps of SGD do to the weights, when only the first rank has signal."""
    options = {"signal": lambda row: row % 8 < 4, "watch": False, "use_cpu": False, "loss_type": "dr_grpo"}
    trainer, _ = replay(trainer_class, folder / "replay", str(start), **options)
    trainer.save_model(saved := str(folder / trainer_class.__module__))
    trainer.accelerator.wait_for_everyone()
    before, after = (load_file(Path(place, "model.safetensors")) for place in (start, saved))
    return [torch.cat([(after[name] - before[name]).flatten() for name in before])]


ours, theirs = change(rltasks.GRPOTrainer), change(trl.GRPOTrainer)
assert theirs[0].norm() > 0
assert_same_gradients(ours, theirs)

args = small(folder / "env", use_cpu=False)
trainer = own_trainer(model_path, args, {}, dynamic_sampling=1, max_turns=2)
trainer.train()
trainer.accelerator.wait_for_everyone()
assert [line["step"] for line in lines(folder / "env/evals.jsonl")] == [0, 2]
(folder / f"passed-{rank}").touch()
