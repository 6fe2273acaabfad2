"""Packed attention equals plain attention on each whole row, on every kernel that this machine has."""

import random

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from rltasks.engine import attention
from rltasks.engine.attention import Rule
from rltasks.engine.packing import Packing

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("window", [None, 7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_outputs_and_gradients(device, dtype, window):
    rng = random.Random(0)
    prefixes = [[1, 2, group, *[9] * rng.randrange(150)] for group in range(3)] * 3
    runs = [[5] * rng.randrange(1, 150) for _ in prefixes]
    packing = Packing(prefixes, runs, torch.device(device))
    torch.manual_seed(0)
    tensors = [torch.randn(1, h, len(packing.tokens), 32, device=device, requires_grad=True) for h in (4, 2, 2)]
    ours = packing.attend(*(tensor.to(dtype) for tensor in tensors), Rule(0.2, window))[0].float()
    expected = torch.zeros_like(ours)
    for row in map(list, packing.places):
        query, key, value = (tensor[0, :, row].repeat_interleave(4 // tensor.shape[1], 0) for tensor in tensors)
        distance = torch.arange(len(row), device=device)[:, None] - torch.arange(len(row), device=device)
        scores = (query @ key.mT * 0.2).masked_fill((distance < 0) | (distance >= (window or 999)), -torch.inf)
        expected[row] = (scores.softmax(-1) @ value).transpose(0, 1)
    slope = torch.randn_like(ours)
    gradients = [torch.autograd.grad(output, tensors, slope) for output in (ours, expected)]
    for mine, reference in [(ours, expected), *zip(*gradients, strict=True)]:
        assert (mine - reference).norm() < (1e-5 if dtype == torch.float32 else 2e-2) * reference.norm()


def test_a_layer_on_another_device_gets_indices_on_its_own():
    """One process that sees several GPUs splits the model over them. The meta device stands in for the second."""

    class OneDevice(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            assert len({one.device for one in tree_leaves((args, kwargs)) if torch.is_tensor(one)}) <= 1, function
            return function(*args, **(kwargs or {}))

    packing = Packing([[1, 2, 3], [1, 4]], [[5, 6], [7]], torch.device("cpu"))
    for device in ("cpu", "meta"):
        with OneDevice():
            states = torch.zeros(1, 2, len(packing.tokens), 8, device=device)
            assert packing.attend(states, states, states, Rule(1.0, 2)).device.type == device


@pytest.mark.parametrize("variant", ["softcap", "sinks"])
def test_attention_in_chunks_equals_attention_at_once(variant, monkeypatch):
    torch.manual_seed(0)
    states, sinks = torch.randn(1, 2, 30, 8, requires_grad=True), torch.randn(2, requires_grad=True)
    rule = Rule(0.3, softcap=2.0) if variant == "softcap" else Rule(0.3, sinks=sinks)
    packing, results = Packing([[1] * 10] * 2, [[2] * 10] * 2, torch.device("cpu")), []
    for most in (10**6, 400):
        monkeypatch.setattr(attention, "MOST_SCORES", most)
        output = packing.attend(states, states, states, rule)
        results.append([output, *torch.autograd.grad(output.square().sum(), [states, sinks], materialize_grads=True)])
    torch.testing.assert_close(*results)
