"""Packed attention equals plain attention on each whole row, on every kernel that this machine has."""

import random

import pytest
import torch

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
    ours = packing.attend(0, *(tensor.to(dtype) for tensor in tensors), 0.2, window)[0].float()
    expected, start = torch.zeros_like(ours), packing.prefix_tokens
    for prefix, run in zip(packing.prefix_places, runs, strict=True):
        row = [*prefix.tolist(), *range(start, start := start + len(run))]
        query, key, value = (tensor[0, :, row].repeat_interleave(4 // tensor.shape[1], 0) for tensor in tensors)
        distance = torch.arange(len(row), device=device)[:, None] - torch.arange(len(row), device=device)
        scores = (query @ key.mT * 0.2).masked_fill((distance < 0) | (distance >= (window or 999)), -torch.inf)
        expected[row] = (scores.softmax(-1) @ value).transpose(0, 1)
    slope = torch.randn_like(ours)
    gradients = [torch.autograd.grad(output, tensors, slope) for output in (ours, expected)]
    for mine, reference in [(ours, expected), *zip(*gradients, strict=True)]:
        assert (mine - reference).norm() < (1e-5 if dtype == torch.float32 else 2e-2) * reference.norm()
