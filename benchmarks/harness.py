"""Random weights of real architectures, and trainers that do the same synthetic batch, for the step benchmarks."""

import random
import resource
import statistics
import tempfile
import time

import torch
import transformers
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers

import rltasks

CUDA = torch.cuda.is_available()
CHECKPOINTING = next(
    name for name in ("activation_checkpointing", "gradient_checkpointing") if hasattr(trl.GRPOConfig, name)
)
GROUP = 8
_FIELDS = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
ARCHITECTURES = {  # the sizes above, and the key-value heads
    "smollm2-135m": ("llama", (49152, 576, 1536, 30, 9), 3),
    "qwen2.5-1.5b": ("qwen2", (151936, 1536, 8960, 28, 12), 2),
    "qwen3.5-2b": ("qwen3_5_text", (248320, 2048, 6144, 24, 8), 2),
    "tiny-hybrid": ("qwen3_5_text", (2048, 64, 128, 4, 4), 2),
    "tiny": ("qwen2", (2048, 64, 128, 2, 4), 2),
    "counting": ("qwen2", (64, 16, 16, 1, 1), 1),
}


def build_model(architecture, dtype):
    kind, sizes, shared_heads = ARCHITECTURES[architecture]
    config = transformers.AutoConfig.for_model(
        kind,
        **dict(zip(_FIELDS, sizes, strict=True)),
        num_key_value_heads=shared_heads,
        tie_word_embeddings=True,
        max_position_embeddings=8192,
        eos_token_id=1,
        **({"linear_num_value_heads": 16} if kind == "qwen3_5_text" else {}),
    )
    torch.manual_seed(0)
    with torch.device("cuda" if CUDA else "cpu"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))


def build_tokenizer(size):
    tokenizer = Tokenizer(models.WordLevel({"<pad>": 0, "<eos>": 1, **{str(at): at for at in range(2, size)}}, "2"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>")


def now():
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


def build_trainer(side, model, lengths, dead_share, groups, micro_batch, steps, generate=True, **settings):
    """Random weights hardly ever stop early, so every completion has the full length: no row finishes sooner."""
    rng, words = random.Random(0), range(3, model.config.vocab_size)
    rows = range(groups * steps)
    dataset = Dataset.from_dict(
        {
            "prompt": [" ".join(map(str, rng.choices(words, k=lengths[0]))) for _ in rows],
            "dead": [row % groups < dead_share * groups for row in rows],
        }
    )

    def reward(dead, **_):
        return [0.0 if flat else float(row % 2) for row, flat in enumerate(dead)]

    def made_up(prompts, trainer):
        completions = [rng.choices(words, k=lengths[1]) for _ in prompts]
        prompt_ids = trainer.processing_class(prompts)["input_ids"]
        return {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}

    defaults = {"bf16": True, CHECKPOINTING: False, "learning_rate": 1e-7}
    args = trl.GRPOConfig(
        tempfile.gettempdir(),
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=groups * GROUP // micro_batch,
        num_generations=GROUP,
        max_completion_length=lengths[1],
        max_steps=steps,
        shuffle_dataset=False,
        use_cpu=not CUDA,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        **{**defaults, **settings},
    )
    trainer = {"trl": trl.GRPOTrainer, "rltasks": rltasks.GRPOTrainer}[side](
        model,
        reward_funcs=reward,
        args=args,
        train_dataset=dataset,
        processing_class=build_tokenizer(model.config.vocab_size),
        rollout_func=None if generate else made_up,
    )
    assert len(trainer.processing_class.encode(dataset[0]["prompt"])) == lengths[0]
    for printer in (transformers.ProgressCallback, transformers.PrinterCallback):
        trainer.remove_callback(printer)
    return trainer


def time_steps(trainer):
    """Median seconds of a whole step and of its generation, after a first step to warm up, and peak GiB."""
    ends, generating = [], []
    generate = trainer._generate

    def timed(prompts):
        start = now()
        result = generate(prompts)
        generating.append(now() - start)
        return result

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            ends.append(now())

    trainer._generate = timed
    trainer.add_callback(Clock())
    if CUDA:
        torch.cuda.reset_peak_memory_stats()
    trainer.train()
    steps = [end - start for start, end in zip(ends, ends[1:], strict=False)]
    peak = torch.cuda.max_memory_allocated() if CUDA else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {
        "step": statistics.median(steps),
        "generate": statistics.median(generating[1:]),
        "update": statistics.median(step - part for step, part in zip(steps, generating[1:], strict=True)),
        "memory": peak / 2**30,
    }
