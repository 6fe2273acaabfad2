"""Our generation draws from the distribution of `model.generate`, which is what TRL calls."""

import random
from collections import Counter

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import GenerationConfig

from rltasks.engine import decoding, linears
from rltasks.engine.generation import generate_completions, plain_generate, why_plain_generate
from rltasks.engine.support import TESTED_MODELS, why_not_shared
from tests.support.tiny import EOS, PAD, VOCABULARY, WRAPPERS, tiny_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def prompts(count=9):
    rng = random.Random(1)
    distinct = [[rng.randrange(2, VOCABULARY) for _ in range(rng.randrange(1, 12))] for _ in range(count)]
    return distinct + distinct[:3]


@pytest.mark.parametrize("kind", [*sorted(TESTED_MODELS), *WRAPPERS, "granitemoehybrid"])
def test_greedy_rows_equal_generate_as_rows_finish_and_the_cache_grows(kind, monkeypatch):
    monkeypatch.setattr(decoding, "CACHE_BLOCK", 2)
    monkeypatch.setattr(decoding, "GRAPH_BLOCK", 2)
    monkeypatch.setattr(decoding, "PREFILL_TOKENS", 40)
    model, stops = tiny_model(kind).to(DEVICE), {EOS, 5, 6}
    config = GenerationConfig(max_new_tokens=24, eos_token_id=list(stops), pad_token_id=PAD, repetition_penalty=1.3)
    assert why_plain_generate(model, config) is None
    alone = [plain_generate(model, [prompt], config, stops)[0] for prompt in prompts()]
    assert generate_completions(model, prompts(), config) == alone
    nested = [[4, 9, 7], [4, 9], [4, 9, 8, 3]]
    assert generate_completions(model, nested, config) == [plain_generate(model, [p], config, stops)[0] for p in nested]


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 0},
        {"temperature": 0.6, "top_k": 8},
        {"top_p": 0.7, "top_k": 0, "repetition_penalty": 1.5},
        {"min_p": 0.2, "min_new_tokens": 2, "suppress_tokens": [3, 4, 5]},
    ],
    ids=str,
)
def test_token_frequencies_match_generate(settings):
    model, rows = tiny_model().to(DEVICE), [[7, 8, 9]] * 4000
    config = GenerationConfig(do_sample=True, max_new_tokens=3, eos_token_id=[EOS], pad_token_id=PAD, **settings)
    ours, theirs = generate_completions(model, rows, config), plain_generate(model, rows, config, {EOS})
    for at in range(3):
        a, b = (Counter(tuple(row[at : at + 1]) for row in side) for side in (ours, theirs))
        chi_square, freedom = sum((a[key] - b[key]) ** 2 / (a[key] + b[key]) for key in a | b), len(a | b)
        assert chi_square < freedom + 5 * (2 * freedom) ** 0.5


def test_prompts_are_computed_once_and_finished_rows_stop():
    model, fed = tiny_model(), []
    model.get_input_embeddings().register_forward_hook(lambda _, args, __: fed.append(args[0].numel()))
    config = GenerationConfig(do_sample=True, max_new_tokens=30, eos_token_id=list(range(1, 9)))
    rows = generate_completions(model, [[9, 10, 11, 12]] * 8 + [[13, 14]] * 8, config)
    assert sum(fed) == 4 + 2 + sum(len(row) - 1 for row in rows)


@pytest.mark.parametrize("kind", ["llama", "qwen3_5_text"])
@pytest.mark.parametrize("budget", [1, 25_000])
def test_rows_that_do_not_fit_in_memory_wait_and_come_out_the_same(kind, budget, monkeypatch):
    settings = {"max_new_tokens": 40, "min_new_tokens": 20, "repetition_penalty": 1.3, "eos_token_id": [EOS, 5, 6]}
    model, config, rows = tiny_model(kind), GenerationConfig(**settings), prompts(3) * (1 if budget == 1 else 3)
    expected, sizes, step = generate_completions(model, rows, config), [], decoding.Decoder.step

    def measured(decoder, tokens):
        step(decoder, tokens)
        held = [one for pair in decoder.cache.shared + decoder.cache.own for one in pair]
        sizes.append((len(tokens), sum(one.untyped_storage().nbytes() for one in held)))

    monkeypatch.setattr(decoding, "cache_budget", lambda _: budget)
    monkeypatch.setattr(decoding, "CACHE_BLOCK", 2)
    monkeypatch.setattr(decoding.Decoder, "step", measured)
    assert generate_completions(model, rows, config) == expected
    assert all(count == 1 or size <= budget for count, size in sizes)
    assert budget == 1 or 1 < max(sizes)[0] < len(rows)


def test_the_cache_holds_a_prompt_once_however_unevenly_it_is_repeated():
    model, rows = tiny_model(), [[7] * 200] * 60 + [[8 + at] * 200 for at in range(4)]
    assert why_not_shared(model) is None
    with torch.no_grad():
        cache = decoding.Decoder(model, rows, 16, graphs=False).cache
    assert sum(one.nbytes for pair in cache.shared + cache.own for one in pair) < 64 * 200 * cache.token_bytes / 4


def test_frozen_weights_are_cast_once_under_autocast(monkeypatch):
    monkeypatch.setattr(linears, "suits_bf16", lambda on_cpu: False)  # the path of a GPU
    model = get_peft_model(tiny_model(), LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")).to(DEVICE)
    frozen, casts = model.get_output_embeddings().weight, []

    class Casts(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            casts.append(function is torch.ops.aten._to_copy.default and args[0].data_ptr() == frozen.data_ptr())
            return function(*args, **(kwargs or {}))

    with torch.autocast(DEVICE, torch.bfloat16), Casts():
        generate_completions(model, prompts(), GenerationConfig(max_new_tokens=5, min_new_tokens=5, eos_token_id=EOS))
    assert sum(casts) == 1


def test_a_model_in_training_is_left_as_it_was():
    model = tiny_model().train()
    model.train = lambda mode: pytest.fail("this would change the model's kernels")
    generate_completions(model, prompts(), GenerationConfig(max_new_tokens=2))
    assert all(module.training and "forward" not in vars(module) for module in model.modules())


def test_other_settings_and_architectures_fall_back():
    config = GenerationConfig(max_new_tokens=6, pad_token_id=PAD, no_repeat_ngram_size=1)
    assert "no_repeat_ngram_size" in why_plain_generate(tiny_model(), config)
    assert "cache_implementation" in why_plain_generate(tiny_model(), GenerationConfig(cache_implementation="static"))
    assert all(len(set(row)) == len(row) > 0 for row in generate_completions(tiny_model("stablelm"), prompts(), config))


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("waits", [False, True])
def test_decoding_is_captured_as_a_graph_unless_the_model_waits_on_the_gpu(waits):
    adapter = LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    model, calls = get_peft_model(tiny_model(), adapter).to(DEVICE), []
    config = GenerationConfig(max_new_tokens=24, min_new_tokens=24, eos_token_id=[EOS], pad_token_id=PAD)
    expected = plain_generate(model, prompts(), config, {EOS})
    model.get_input_embeddings().register_forward_hook(lambda _, args, __: calls.append(waits and args[0].sum().item()))
    assert generate_completions(model, prompts(), config) == expected
    assert (len(calls) >= 24) == waits


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("llama4_text", {"intermediate_size_mlp": 16, "num_local_experts": 2}, "chunked_attention"),
        ("phimoe", {"sliding_window": 500, "num_local_experts": 2}, "only through a mask"),
        ("jamba", {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False}, "logits differ"),
        ("bloom", {}, "failed the check"),
    ],
)
def test_the_check_refuses_what_a_layout_cannot_reproduce(kind, options, reason):
    assert reason in why_not_shared(tiny_model(kind, **options))


def test_the_check_allows_for_rounding_and_needs_a_whole_model():
    assert why_not_shared(tiny_model("apertus").bfloat16()) is None
    assert "logits differ" in why_not_shared(tiny_model("stablelm").bfloat16())
    assert "sharded" in why_not_shared(tiny_model("apertus"), sharded=True)


@pytest.mark.parametrize("kind", ["qwen3_5_text", "gpt_oss", "gemma4_text", "lfm2"])
@pytest.mark.parametrize("autocast", [False, True])
def test_decoding_in_bfloat16_stays_near_float32(kind, autocast):
    def logits(model):
        assert why_not_shared(model) is None
        decoder = decoding.Decoder(model, prompts(), 3, graphs=False)
        for token in (7, 8, 9):
            decoder.step(torch.full((len(prompts()),), token, device=DEVICE))
        return decoder.logits.float()

    with torch.no_grad():
        exact = logits(model := tiny_model(kind, initializer_range=0.05).to(DEVICE))
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            errors = (logits(model if autocast else model.bfloat16()) - exact).norm(dim=1) / exact.norm(dim=1)
    assert errors.median() < 0.05  # rounding may send a row to another expert
