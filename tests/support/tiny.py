"""Tiny models of real architectures, and trainers that replay fixed rollouts."""

import random

import torch
import transformers
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHECKPOINTING = next(
    f"{n}_checkpointing" for n in ("activation", "gradient") if hasattr(trl.GRPOConfig, f"{n}_checkpointing")
)
VOCABULARY, PAD, EOS = 64, 0, 1
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "vocab_size": VOCABULARY,
    "pad_token_id": PAD,
    "bos_token_id": None,
    "eos_token_id": EOS,
    "initializer_range": 0.2,
}
_MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
_DELTA = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
EXTRAS = {
    **dict.fromkeys(["gemma3_text", "cohere2", "olmo3", "ministral"], _MIXED),
    **dict.fromkeys(["qwen2", "qwen3", "smollm3"], {**_MIXED, "use_sliding_window": True}),
    **dict.fromkeys(["mistral", "phi3", "starcoder2"], {"sliding_window": 5}),
    "mixtral": {**_EXPERTS, "num_local_experts": 4, "sliding_window": 5},
    "qwen3_moe": {**_EXPERTS, "num_experts": 4, "sliding_window": 5, "use_sliding_window": True},
    "granite": {"logits_scaling": 2.0},
    "gemma2": {**_MIXED, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 8},
    "gemma4_text": {
        "sliding_window": 5,
        "layer_types": _MIXED["layer_types"] * 2,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 8,
    },
    "granitemoehybrid": {
        "layer_types": ["mamba", "attention"],
        "mamba_n_heads": 8,
        "mamba_d_state": 8,
        "mamba_chunk_size": 8,
    },
    "gpt_oss": {**_MIXED, "num_local_experts": 4, "num_experts_per_tok": 2},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {**_EXPERTS, "layer_types": ["conv", "full_attention"], "num_experts": 4, "num_dense_layers": 1},
    **dict.fromkeys(["qwen3_5_text", "olmo_hybrid"], _DELTA),
    **dict.fromkeys(
        ["qwen3_5_moe_text", "qwen3_next"],
        {**_DELTA, **_EXPERTS, "num_experts": 4, "shared_expert_intermediate_size": 16},
    ),
}
WRAPPERS = {  # multimodal models, and the text model in each
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "lfm2_vl": "lfm2",
    "mistral3": "ministral3",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION |= {"depth": 1, "num_heads": 2, "out_hidden_size": 32}


def tiny_model(kind="llama", **overrides):
    torch.manual_seed(0)
    text = WRAPPERS.get(kind, kind)
    config = transformers.AutoConfig.for_model(text, **{**SIZES, **EXTRAS.get(text, {}), **overrides})
    if kind in WRAPPERS:
        config = transformers.AutoConfig.for_model(kind, text_config=config.to_dict())
        config.vision_config = config.vision_config and type(config.vision_config)(**_VISION)
        model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    else:
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):  # by default a recurrent state fades within a token or two
            parameter.data.fill_(-3)
    return model


def tiny_tokenizer():
    tokenizer = Tokenizer(
        models.WordLevel({"<pad>": PAD, "<eos>": EOS, **{f"t{at}": at for at in range(2, VOCABULARY)}}, "t2")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>", padding_side="left"
    )


def save_tiny_model(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "eos_token_id": 2}
    tiny_model(**tokens, hidden_size=16, tie_word_embeddings=True, max_position_embeddings=8192).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def config(output_dir, **overrides):
    settings = {
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 4,
        "num_generations": 4,
        "max_completion_length": 12,
        "max_steps": 2,
        "bf16": False,
        "use_cpu": True,
        CHECKPOINTING: False,
        "report_to": "none",
        "save_strategy": "no",
        "logging_steps": 1,
        "disable_tqdm": True,
    }
    return trl.GRPOConfig(str(output_dir), **{**settings, **overrides})


class Gradients(transformers.TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
        # Only what a multimodal model has around its text model may go without a gradient.
        text = next((module for name, module in model.named_modules() if name.endswith("language_model")), model)
        assert all(parameter.grad is not None for parameter in text.parameters() if parameter.requires_grad)
        parts = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        whole = [part.full_tensor() if hasattr(part, "full_tensor") else part for part in parts]
        self.steps.append(torch.cat([part.flatten() for part in whole]).cpu())


def fixed_rollouts(prompts, trainer, env_mask=False):
    rng = random.Random(f"{trainer.state.global_step} {trainer.accelerator.process_index}")
    bodies = [[rng.randrange(2, VOCABULARY) for _ in range(rng.randrange(12))] for _ in prompts]
    completions = [[*body, EOS if rng.random() < 0.8 else 9] for body in bodies]
    rollouts = {"prompt_ids": trainer.processing_class(prompts)["input_ids"], "completion_ids": completions}
    rollouts["logprobs"] = [[-4 + rng.random() for _ in row] for row in completions]
    if env_mask:
        rollouts["env_mask"] = [[int(at % 4 != 2) for at in range(len(row))] for row in completions]
    return rollouts


def replay(
    trainer_class, folder, model, signal=lambda row: row % 2, env_mask=False, extra=(), watch=True, padding=0, **options
):
    """Train on fixed rollouts in which only some groups have signal. Returns the trainer and each step's gradient.

    `padding` makes each prompt that many tokens longer.
    """
    rng = random.Random(0)
    words = [[f"t{rng.randrange(2, VOCABULARY)}" for _ in range(padding + rng.randrange(1, 14))] for _ in range(26)]
    prompts = [" ".join(["t7", "t8"] * (row < 8) + own) for row, own in enumerate(words)]
    dataset = Dataset.from_dict({"prompt": prompts, "live": [bool(signal(row)) for row in range(len(prompts))]})

    def reward(completion_ids, live, **_):
        return [float(sum(row) % 5) if alive else 1.0 for row, alive in zip(completion_ids, live, strict=True)]

    gradients = Gradients()
    settings = {"optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0, "shuffle_dataset": False, **options}
    trainer = trainer_class(
        model,
        reward_funcs=reward,
        args=config(folder, **settings),
        train_dataset=dataset,
        processing_class=tiny_tokenizer(),
        rollout_func=lambda prompts, trainer: fixed_rollouts(prompts, trainer, env_mask),
        callbacks=[gradients] if watch else [],
        **dict(extra),
    )
    trainer.train()
    return trainer, gradients.steps


def assert_same_gradients(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for mine, reference in zip(ours, theirs, strict=True):
        assert (mine - reference).norm() <= 1e-4 * reference.norm()
