import copy

import pytest
import torch
import transformers
from accelerate import Accelerator

import rltasks
from rltasks.training.replay import KEPT_BATCHES, ReplayBuffer
from tests.support.scripted import build, script
from tests.support.tiny import Gradients
from tests.support.toy_tasks import Sums
from tests.support.trainers import lines, own_trainer, small

RIGHT, WRONG = "<answer>{}</answer>", "<answer>0</answer>"


class Policies(transformers.TrainerCallback):
    """A copy of the model at the start of each step."""

    def __init__(self):
        self.models = []

    def on_step_begin(self, args, state, control, model, **_):
        self.models.append(transformers.AutoModelForCausalLM.from_config(copy.deepcopy(model.config)))
        self.models[-1].load_state_dict(model.state_dict())


def trained_rows(trainer):
    """By step, the prompt, completion and advantage of each rollout that reaches TRL's loss with an advantage."""
    steps, compute = {}, trainer.compute_loss

    def spy(model, inputs, *args, **kwargs):
        rows = steps.setdefault(trainer.state.global_step, [])
        for at, advantage in enumerate(inputs.get("advantages", ())):
            ids = [inputs[f"{part}_ids"][at][inputs[f"{part}_mask"][at].bool()] for part in ("prompt", "completion")]
            rows += [(*(tuple(part.tolist()) for part in ids), float(advantage))] if advantage else []
        return compute(model, inputs, *args, **kwargs)

    trainer.compute_loss = spy
    return steps


def logprobs(model, prompt, completion):
    logits = model(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(completion)), list(completion)]


def test_a_replay_has_the_clipped_gradient_against_the_policy_that_generated_it(tiny_model_path, tmp_path):
    options = {"optim": "sgd", "learning_rate": 3.0, "max_grad_norm": 0, "lr_scheduler_type": "constant"}
    trainer = build("env", tiny_model_path, rltasks.make(Sums, replay=2), tmp_path, max_steps=12, **options)
    script(trainer, [RIGHT, WRONG, "no idea", f"So {RIGHT}", WRONG])
    trainer.add_callback(policies := Policies())
    trainer.add_callback(gradients := Gradients())
    steps = trained_rows(trainer)
    trainer.train()
    origins, ratios = [], []
    for step in (step for step in steps if step % 3):
        (origin,) = (fresh for fresh in range(0, step, 3) if set(steps[step]) <= set(steps[fresh]))
        assert set(steps[step]) == {row for row in steps[origin] if row[2] > 0.5}  # the right answers alone
        model, loss = policies.models[step], 0
        for prompt, completion, advantage in steps[step]:
            then = logprobs(policies.models[origin], prompt, completion).detach()
            ratio = (logprobs(model, prompt, completion) - then).exp()
            loss -= advantage * ratio.clamp(max=1.2).sum()
            ratios += ratio.tolist()
        tokens = sum(len(row[1]) for row in steps[origin])
        expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss / tokens, [*model.parameters()])])
        assert (gradients.steps[step] - expected).norm() <= 1e-3 * expected.norm()
        origins.append(step - origin)
    assert max(origins) > 3 and min(ratios) < 1.2 < max(ratios)  # older batches came up, and some tokens were clipped
    assert [(line["step"], line["rollouts"]) for line in lines(tmp_path / "steps.jsonl")] == [
        (1, 8),
        (4, 16),
        (7, 24),
        (10, 32),
    ]


def test_a_wrong_answer_in_a_good_format_is_trained_on_but_never_replayed(tiny_model_path, tmp_path):
    trainer = build("env", tiny_model_path, rltasks.make(Sums, replay=1), tmp_path, max_steps=3, num_iterations=2)
    steps = trained_rows(script(trainer, [WRONG, "no idea"]))
    trainer.train()
    assert [len(rows) for rows in steps.values()] == [8, 8, 0]


@pytest.mark.parametrize("options", [{}, {"steps_per_generation": 4}, {"beta": 0.1}], ids=str)
def test_a_resumed_run_ends_with_the_same_weights(tiny_model_path, tmp_path, options):
    args = small(tmp_path, max_steps=12, save_strategy="steps", save_steps=6, learning_rate=0.01, **options)
    whole, resumed = (own_trainer(tiny_model_path, args, {}, replay=2) for _ in range(2))
    first, second = trained_rows(whole), trained_rows(resumed)
    whole.train()
    resumed.train(str(tmp_path / "checkpoint-6"))
    assert second == {step: first[step] for step in range(6, 12)} and any(second.values())
    assert all(map(torch.equal, whole.model.parameters(), resumed.model.parameters()))
    assert args.num_iterations == 1
    with pytest.raises(rltasks.ConfigError, match="replay: 2 in the checkpoint, 1 now"):
        own_trainer(tiny_model_path, args, {}, replay=1).train(str(tmp_path / "checkpoint-6"))


def test_a_run_that_stopped_between_replays_goes_on_with_the_same_ones(tiny_model_path, tmp_path):
    args = small(tmp_path, max_steps=12, save_strategy="steps", save_steps=10)
    whole, resumed = (own_trainer(tiny_model_path, args, {}, replay=2) for _ in range(2))
    first, second = trained_rows(whole), trained_rows(resumed)
    whole.train()
    resumed.train(str(tmp_path / "checkpoint-10"))
    assert second == {10: first[10], 11: first[11]} and all(second.values())


def test_the_buffer_keeps_a_few_batches_with_all_their_logprobs(tmp_path):
    buffer, restored = (ReplayBuffer(Accelerator(cpu=True), seed=0) for _ in range(2))
    for number in range(40):
        rows = 100.0 * number + torch.arange(1, 5)
        batch = {"advantages": rows, "old_per_token_logps": -rows[:, None], "sampling_per_token_logps": rows[:, None]}
        buffer.add(number, batch, torch.tensor([number % 2 == 0] * 4))
    buffer.save(tmp_path)
    restored.load(tmp_path)
    parts = [part for draw in range(200) for part in restored.micro_batches(draw, 2)]
    assert {int(part["advantages"][0]) // 100 for part in parts} == set(range(40 - 2 * KEPT_BATCHES, 40, 2))
    for part in parts:
        assert part["sampling_per_token_logps"].equal(part["advantages"][:, None])
        assert part["old_per_token_logps"].equal(-part["advantages"][:, None])
    restored.add(40, {**batch, "ref_per_token_logps": rows[:, None]}, torch.ones(4))  # as when `beta` is turned on
    assert len(restored.batches) == 1


def test_settings_that_replay_cannot_follow_are_refused(tiny_model_path, tmp_path):
    env = rltasks.make(Sums, replay=1)
    with pytest.raises(rltasks.ConfigError, match="must fill an optimizer step"):
        rltasks.GRPOTrainer(tiny_model_path, env=env, args=small(tmp_path, steps_per_generation=1))
    with pytest.raises(rltasks.ConfigError, match="`replay`"):
        rltasks.CurriculumCallback(env, small(tmp_path))
    with pytest.raises(rltasks.ConfigError, match="`replay` must be a whole number"):
        rltasks.make(Sums, replay=True)
