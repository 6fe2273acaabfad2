import pytest
import torch
import transformers

from rltasks.checking.memory import activation_bytes, estimate
from rltasks.cli import main
from tests.support.tiny import tiny_model

SEVEN = transformers.Qwen2Config(
    hidden_size=3584, intermediate_size=18944, num_hidden_layers=28, num_attention_heads=28, num_key_value_heads=4
)


@pytest.mark.parametrize("kind", ["llama", "qwen3", "qwen3_moe"])
def test_activations_are_near_what_autograd_keeps(kind):
    sizes = {"hidden_size": 64, "intermediate_size": 192, "head_dim": 16, "num_hidden_layers": 4}
    model = tiny_model(kind, **sizes, layer_types=None, use_sliding_window=False).train()

    def kept(rows):
        storages = {}

        def pack(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x), torch.autocast("cpu", torch.bfloat16):
            model.model(torch.randint(2, 60, (rows, 32)), use_cache=False)
        return sum(storage.nbytes() for storage in storages.values())

    assert 0.8 < activation_bytes(model.config, False) / ((kept(4) - kept(2)) / 64) < 1.5


def test_weights_follow_the_way_of_training():
    lora = {"use_peft": True, "dtype": "bfloat16"}
    sizes = [estimate(SEVEN, keys, 80).state for keys in ({}, lora, lora | {"load_in_4bit": True})]
    assert sizes == pytest.approx([7.6 * 18, 7.6 * 2 + 0.65, 6.5 / 2 + 1.1 * 2 + 0.65], rel=0.02)


def test_check_says_what_to_change_and_that_then_fits(tmp_path, capsys):
    SEVEN.save_pretrained(tmp_path)
    words = ["check", "chain_sum", "--size", "2", "--model_name_or_path", str(tmp_path), "--use_vllm", "auto"]
    assert main([*words, "--gpu-memory", "48"]) == 0
    printed = capsys.readouterr().out
    assert "doesn't fit" in printed and "shard over 8 GPUs" in printed and "Raise `vllm_gpu_memory" in printed
    assert main([*words, "--gpu-memory", "80", "--use_peft", "--dtype", "bfloat16"]) == 0
    printed = capsys.readouterr().out
    assert "Training needs about" in printed and "doesn't fit" not in printed
