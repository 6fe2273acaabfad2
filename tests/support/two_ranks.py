"""Run by test_distributed.py, on two processes. It fails by raising."""

import sys
from pathlib import Path

import pytest
import torch
import trl
from accelerate import PartialState
from accelerate.utils import gather_object
from transformers import AutoModelForCausalLM
from transformers.distributed import DistributedConfig

import rltasks
from tests.support.scripted import batch_of, build
from tests.support.tiny import assert_same_gradients, replay, tiny_model
from tests.support.toy_tasks import Sums
from tests.support.trainers import lines, own_trainer, small, trls_trainer

folder, model_path = Path(sys.argv[1]), sys.argv[2]
state = PartialState(cpu=True)
assert state.num_processes == 2


def gradients():
    def counted(trainer_class, kind="llama", **options):
        model, tokens = tiny_model(kind), []
        model.get_input_embeddings().register_forward_hook(lambda _, args, __: tokens.append(args[0].numel()))
        return replay(trainer_class, folder / "gradient", model, **options)[1], gather_object([sum(tokens)])

    cases = [
        {"signal": lambda row: row % 8 < 4},  # all of the first rank's groups, and none of the second's
        {"signal": lambda row: row >= 8},  # a whole step without signal
        {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2, "loss_type": "grpo"},  # groups span ranks
        {"loss_type": "bnpo", "num_iterations": 2},
        {"loss_type": "dr_grpo", "kind": "stablelm", "signal": lambda row: row % 8 < 4},  # which can't share prompts
        {"kind": "qwen3_5_moe_text", "router_aux_loss_coef": 0.5, "padding": 60},
    ]
    for number, case in enumerate(cases):
        (ours, work), (theirs, _) = counted(rltasks.GRPOTrainer, **case), counted(trl.GRPOTrainer, **case)
        assert_same_gradients(ours, theirs)
        assert number or max(work) < 1.3 * min(work)


def sharded_at_load_time():
    """transformers shards the model itself, so accelerate knows nothing of it."""
    tiny_model().save_pretrained(start := folder / "start")  # only the first rank writes
    state.wait_for_everyone()
    options = {"signal": lambda row: row % 8 < 4, "num_iterations": 2}
    loading = {"distributed_config": DistributedConfig(fsdp_size=2)}
    ours, theirs = (
        replay(kind, folder / "gradient", AutoModelForCausalLM.from_pretrained(start, **loading), **options)[1]
        for kind in (rltasks.GRPOTrainer, trl.GRPOTrainer)
    )
    assert_same_gradients(ours, theirs)
    own_trainer(AutoModelForCausalLM.from_pretrained(model_path, **loading), small(folder / "loaded"), {}).train()


def resuming():
    options = {"max_steps": 4, "save_strategy": "steps", "save_steps": 2, "per_device_train_batch_size": 3}
    for name, make in (
        ("own", lambda *args: own_trainer(*args, max_turns=2)),
        ("trl", trls_trainer),
    ):
        whole, resumed = {}, {}
        make(model_path, small(folder / name, **options), whole).train()
        state.wait_for_everyone()
        make(model_path, small(folder / name, **options), resumed).train(str(folder / name / "checkpoint-2"))
        assert resumed == {step: whole[step] for step in (2, 3)}
        questions = gather_object(whole[0])  # three groups of four, over two ranks of six rows
        assert questions == [question for question in questions[::4] for _ in range(4)]
    state.wait_for_everyone()
    evaluations = lines(folder / "own/evals.jsonl")
    assert [(line["step"], line["n"], line["samples"]) for line in evaluations] == [(0, 2, 2), (4, 2, 2)]
    assert [line["step"] for line in lines(folder / "own/steps.jsonl")] == [1, 2, 3, 4]


def replaying():
    options = {"max_steps": 9, "save_strategy": "steps", "save_steps": 6, "per_device_train_batch_size": 3}
    args = small(folder / "replay", learning_rate=0.01, **options)
    whole, resumed = (own_trainer(model_path, args, {}, replay=2) for _ in range(2))
    whole.train()
    state.wait_for_everyone()
    resumed.train(str(folder / "replay" / "checkpoint-6"))
    assert all(map(torch.equal, whole.model.parameters(), resumed.model.parameters()))
    assert len(torch.load(folder / "replay" / "checkpoint-9" / f"replay-{state.process_index}.pt")["batches"]) > 1


def shaping():
    """Three groups over two ranks: the middle one, in which only the format differs, spans them."""
    right, wrong = "<answer>{}</answer>", "<answer>0</answer>"
    replies = [right, *[wrong] * 6, "no idea", *[wrong] * 4][6 * state.process_index :]
    for kind in ("env", "trl"):
        batch = batch_of(build(kind, model_path, rltasks.make(Sums), folder / f"shaping-{kind}", rows=6), replies)
        expected = [1.5, -0.5, -0.5, -0.5, 0.1, 0.1, 0.1, -0.3, 0, 0, 0, 0]
        assert gather_object(batch["advantages"].tolist()) == pytest.approx(expected, abs=0.003)


gradients()
shaping()
resuming()
replaying()
sharded_at_load_time()
(folder / f"passed-{state.process_index}").touch()
state.destroy_process_group()
