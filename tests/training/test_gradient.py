"""On fixed rollouts, our trainer's float32 gradient is TRL's."""

import pytest
import transformers
import trl
from accelerate.state import AcceleratorState
from peft import LoraConfig
from transformers.cache_utils import LinearAttentionLayer

import rltasks
from rltasks.engine import recurrent
from rltasks.engine.generation import generate_completions
from rltasks.engine.support import TESTED_MODELS
from tests.support.tiny import CHECKPOINTING, WRAPPERS, assert_same_gradients, replay, tiny_model

LOSSES = ["grpo", "bnpo", "dr_grpo", "dapo", "cispo", "sapo", "luspo", "vespo"]


def compare(tmp_path, kind="llama", model_options=(), lora=False, **options):
    tiny_model(kind, **dict(model_options)).save_pretrained(tmp_path / "model")
    runs = []
    for trainer_class in (rltasks.GRPOTrainer, trl.GRPOTrainer):
        adapter = LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
        extra = {"peft_config": adapter} if lora else {}
        runs.append(replay(trainer_class, tmp_path / "run", str(tmp_path / "model"), extra=extra, **options))
    (ours, our_gradients), (theirs, their_gradients) = runs
    assert_same_gradients(our_gradients, their_gradients)
    for mine, reference in zip(ours.state.log_history[:-1], theirs.state.log_history[:-1], strict=True):
        assert mine.keys() == reference.keys()
        for name in ("loss", "reward", "frac_reward_zero_std", "completions/mean_length", "num_tokens", "aux_loss"):
            assert mine.get(name, 0) == pytest.approx(reference.get(name, 0), rel=1e-3, abs=1e-5), name
    return their_gradients


@pytest.mark.parametrize("loss_type", LOSSES)
@pytest.mark.parametrize("options", [{}, {"num_iterations": 2, "max_steps": 3}, {"beta": 0.3}], ids=str)
def test_every_loss(tmp_path, loss_type, options):
    gradients = compare(tmp_path, loss_type=loss_type, **options)
    assert gradients[0].norm() > 0


@pytest.mark.parametrize(
    "options",
    [
        {CHECKPOINTING: True},
        {CHECKPOINTING: True, f"{CHECKPOINTING}_kwargs": {"use_reentrant": True}},
        {CHECKPOINTING: True, "lora": True, "beta": 0.1},
        {"lora": True, "num_iterations": 2},
        {"gradient_accumulation_steps": 1, "per_device_train_batch_size": 16},
        {"gradient_accumulation_steps": 8, "per_device_train_batch_size": 1, "loss_type": "grpo"},
        {"gradient_accumulation_steps": 2, "steps_per_generation": 4, "max_steps": 4, "loss_type": "dr_grpo"},
        {"gradient_accumulation_steps": 3, "steps_per_generation": 2, "max_steps": 10, "loss_type": "bnpo"},
        {"gradient_accumulation_steps": 4, "steps_per_generation": 2, "num_iterations": 2},
        {"importance_sampling_level": "sequence", "loss_type": "grpo", "num_iterations": 2},
        {"temperature": 0.7, "mask_truncated_completions": True, "scale_rewards": "batch"},
        {"env_mask": True, "loss_type": "bnpo"},
        {"entropy_coef": 0.1},
        {"top_entropy_quantile": 0.5},
        {"off_policy_mask_threshold": 0.4, "delta": 1.5, "num_iterations": 2},
        {"cast_lm_head_to_fp32": True, "pad_to_multiple_of": 8},
        {"multi_objective_aggregation": "normalize_then_sum"},
        {"model_init_kwargs": {"attn_implementation": "eager"}},
        {"signal": lambda row: True},
    ],
    ids=lambda options: ",".join(options),
)
def test_settings(tmp_path, options):
    compare(tmp_path, **options)


def count_tokens(trainer_class, folder, model, **options):
    """Return the tokens of each pass through the model, and each step's gradient."""
    seen = []
    model.get_input_embeddings().register_forward_hook(lambda _, args, __: seen.append(args[0].numel()))
    return seen, replay(trainer_class, folder, model, **options)[1]


@pytest.mark.parametrize("kind", [*sorted(TESTED_MODELS), *WRAPPERS, "apertus", "granitemoehybrid"])
def test_an_architecture_has_trls_gradient_from_half_the_tokens(tmp_path, caplog, kind):
    """Every group has signal, so the saving is from sharing alone. The last two kinds must first pass the check."""
    options = {"signal": lambda row: True, "padding": 60, "max_steps": 1, "num_generations": 8}
    (ours, our_gradients), (theirs, their_gradients) = (
        count_tokens(trainer_class, tmp_path, tiny_model(kind), **options)
        for trainer_class in (rltasks.GRPOTrainer, trl.GRPOTrainer)
    )
    assert_same_gradients(our_gradients, their_gradients)
    assert sum(ours) <= sum(theirs) / 2
    assert "rltasks is not sharing" not in caplog.text and "no gradient" not in caplog.text


@pytest.mark.parametrize("method", ["update_conv_state", "update_recurrent_state"])
def test_kernels_that_cut_the_gradient_at_the_cache_are_noticed(tmp_path, caplog, monkeypatch, method):
    original = getattr(LinearAttentionLayer, method)

    def detaching(layer, *args, **kwargs):
        result, states = original(layer, *args, **kwargs), getattr(layer, method.removeprefix("update_") + "s")
        states[0] = states[0].detach()
        return result

    monkeypatch.setattr(LinearAttentionLayer, method, detaching)
    monkeypatch.setattr(recurrent, "_passes_gradient", {})
    compare(tmp_path, "qwen3_5_text", **{CHECKPOINTING: True})
    assert caplog.text.count("pass no gradient") == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("qwen3_5_text", {CHECKPOINTING: True, "lora": True, "beta": 0.1}),
        ("lfm2", {CHECKPOINTING: True, f"{CHECKPOINTING}_kwargs": {"use_reentrant": True}, "env_mask": True}),
        ("gemma4_text", {CHECKPOINTING: True, "num_iterations": 2}),
        ("gpt_oss", {CHECKPOINTING: True, "router_aux_loss_coef": 0.0}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recent_architectures_under_checkpointing(tmp_path, caplog, monkeypatch, kind, options):
    monkeypatch.setattr(recurrent, "_passes_gradient", {})
    compare(tmp_path, kind, **options)
    assert "no gradient" not in caplog.text


@pytest.mark.parametrize("padding", [0, 60])
@pytest.mark.parametrize(
    "options",
    [
        {"loss_type": "grpo", "mask_truncated_completions": True},
        {"loss_type": "bnpo", CHECKPOINTING: True},
        {"gradient_accumulation_steps": 2, "steps_per_generation": 4, "num_iterations": 2, "beta": 0.1},
        {"entropy_coef": 0.1, "model_options": {"output_router_logits": True}},
    ],
    ids=lambda options: ",".join(options),
)
def test_the_experts_auxiliary_loss_is_trls(tmp_path, options, padding):
    compare(tmp_path, "qwen3_moe", router_aux_loss_coef=0.5, padding=padding, **options)


@pytest.mark.parametrize(
    ("kind", "model_options", "reason"),
    [
        ("stablelm", {}, "its logits differ"),
        ("gpt2", {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}, "gpt2 architecture"),
    ],
)
def test_an_inexact_saving_is_dropped_and_named_once(tmp_path, caplog, kind, model_options, reason):
    compare(tmp_path, kind, model_options)
    (message,) = [message for message in caplog.messages if "not sharing prompts" in message]
    assert reason in message


def test_a_step_without_signal_still_gives_the_optimizer_zeros(tmp_path):
    gradients = compare(tmp_path, signal=lambda row: row >= 4)
    assert gradients[0].norm() == 0 < gradients[1].norm()


def test_less_work_within_the_micro_batch_budget(tmp_path):
    ours, theirs = (
        count_tokens(kind, tmp_path, tiny_model(), num_iterations=2)[0]
        for kind in (rltasks.GRPOTrainer, trl.GRPOTrainer)
    )
    assert sum(ours) < sum(theirs) / 3
    assert max(ours) <= max(theirs)


def test_qlora_has_trls_gradient_after_an_evaluation(tmp_path):
    pytest.importorskip("bitsandbytes")
    tiny_model(hidden_size=64, intermediate_size=64, head_dim=16).save_pretrained(tmp_path / "model")

    class Evaluate(transformers.TrainerCallback):
        def on_train_begin(self, args, state, control, model, **_):
            generate_completions(model, [[5, 6]], transformers.GenerationConfig(max_new_tokens=2))

    class Evaluating(rltasks.GRPOTrainer):
        def train(self):
            self.add_callback(Evaluate())
            return super().train()

    quantised = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    gradients = []
    for kind in (Evaluating, trl.GRPOTrainer):
        extra = {"quantization_config": quantised, "peft_config": LoraConfig(target_modules="all-linear")}
        gradients += replay(kind, tmp_path, str(tmp_path / "model"), max_steps=1, extra=extra)[1]
    ours, theirs = gradients
    assert (ours - theirs).norm() < 0.02 * theirs.norm()  # TRL keeps QLoRA's adapters in bfloat16


@pytest.mark.parametrize("kind", ["qwen3_5_moe_text", "gpt_oss", "gemma4_text"])
def test_under_autocast_the_gradient_is_as_near_to_float32_as_trls(tmp_path, kind):
    options = {"signal": lambda row: True, "padding": 60, "max_steps": 1, "num_generations": 8, CHECKPOINTING: True}

    def gradient(trainer_class, bf16):
        AcceleratorState._reset_state()  # which holds the precision of the run before
        return replay(trainer_class, tmp_path, tiny_model(kind, initializer_range=0.05), bf16=bf16, **options)[1][0]

    ours, theirs, exact = (
        gradient(rltasks.GRPOTrainer, True),
        gradient(trl.GRPOTrainer, True),
        gradient(trl.GRPOTrainer, False),
    )
    assert (ours - exact).norm() < 2 * (theirs - exact).norm() + 0.01 * exact.norm()
