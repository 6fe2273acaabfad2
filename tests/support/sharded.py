"""Run by test_distributed.py, on two ranks under each accelerate config. It fails by raising."""

import os
import sys
from pathlib import Path

import torch
import transformers
import trl
import yaml
from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from accelerate.utils import gather_object
from peft import LoraConfig
from safetensors.torch import load_file

import rltasks
from rltasks.cli import main
from tests.support.tiny import CHECKPOINTING, assert_same_gradients, replay, tiny_model
from tests.support.trainers import lines, small_recipe

folder, model_path, kind, rank = Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(os.environ["RANK"])
tiny_model().save_pretrained(start := folder / f"start-{rank}")
tiny_model("qwen3_5_moe_text").save_pretrained(recurrent := folder / f"recurrent-{rank}")
if not torch.cuda.is_available():  # accelerate shards only over accelerators, but FSDP2 and DeepSpeed run on CPUs too
    os.environ |= {"ACCELERATE_TORCH_DEVICE": "cpu", "ACCELERATE_BYPASS_DEVICE_MAP": "true"}
    transformers.training_args.is_torch_bf16_gpu_available = lambda: True
    PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_GPU)
elif torch.cuda.device_count() < 2:
    os.environ["LOCAL_RANK"] = "0"
    torch.distributed.init_process_group("gloo")


def weights(place):
    (file,) = Path(place).glob("*.safetensors")
    return load_file(file)


def change(trainer_class, start=start, **options):
    """What two steps of SGD do to the weights, and how many tokens each rank put through the model."""
    tokens = []

    def count(module, args):
        tokens.extend([args[0].numel()] if isinstance(module, torch.nn.Embedding) else [])

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        trainer, _ = replay(trainer_class, folder / "replay", str(start), watch=False, use_cpu=False, **options)
    assert trainer.accelerator.distributed_type == kind
    trainer.save_model(saved := str(folder / f"{trainer_class.__module__}-{len(options)}"))
    trainer.accelerator.wait_for_everyone()
    before, after = weights(start), weights(saved)
    moved = [after[name] - before.get(name, 0) for name in after if "lora_A" not in name]
    return [torch.cat([part.flatten() for part in moved])], gather_object([sum(tokens)])


def gradients():
    cases = [
        {"signal": lambda row: row % 8 < 4},  # only the first rank has signal
        {"beta": 0.1, "num_iterations": 2, "loss_type": "dr_grpo", CHECKPOINTING: True},
        {"loss_type": "grpo", "extra": {"peft_config": LoraConfig(target_modules="all-linear")}},
    ]
    for number, case in enumerate(cases):
        (ours, work), (theirs, trls_work) = change(rltasks.GRPOTrainer, **case), change(trl.GRPOTrainer, **case)
        assert theirs[0].norm() > 0
        assert_same_gradients(ours, theirs)
        assert sum(work) < (0.6 if number else 0.35) * sum(trls_work), (work, trls_work)
        assert max(work) < 1.3 * min(work), work


def hybrid():
    """Recurrent layers and experts, under checkpointing. Under ZeRO-3, such a model doesn't share prompts."""
    case = {"router_aux_loss_coef": 0.5, "padding": 60, "max_steps": 1, "num_generations": 8, CHECKPOINTING: True}
    assert_same_gradients(*(change(kind, recurrent, **case)[0] for kind in (rltasks.GRPOTrainer, trl.GRPOTrainer)))


def script():
    """A recipe's whole run in mixed precision, and its second half again from the checkpoint."""
    recipe = small_recipe(model_path, curriculum="adaptive", max_turns=2, eval_size=5)
    recipe |= {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 3, "gradient_accumulation_steps": 2}
    recipe |= {"learning_rate": 0.01, "use_cpu": False, "bf16": True}
    AcceleratorState._reset_state()  # which holds the precision of the runs before
    (path := folder / f"recipe-{rank}.yaml").write_text(yaml.safe_dump(recipe))
    PartialState.destroy_process_group = lambda *_: None  # a second run follows in this process
    results = []
    for more in ([], ["--resume_from_checkpoint", str(folder / "run/checkpoint-2")]):
        assert main(["train", str(path), "--output_dir", str(folder / "run"), *more]) == 0
        torch.distributed.barrier()
        assert [(line["step"], line["samples"]) for line in lines(folder / "run/evals.jsonl")] == [(0, 5), (4, 5)]
        results.append(([line["groups"] for line in lines(folder / "run/steps.jsonl")], weights(folder / "run")))
        torch.distributed.barrier()
    (groups, whole), (groups_again, resumed) = results
    assert groups == groups_again
    for name, before in weights(model_path).items():
        assert not torch.equal(whole[name], before)
        torch.testing.assert_close(resumed[name], whole[name], atol=1e-4, rtol=1e-3)


gradients()
hybrid()
script()
(folder / f"passed-{rank}").touch()
