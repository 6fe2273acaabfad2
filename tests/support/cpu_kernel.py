"""TRL's asynchronous trainer takes its attention from a GPU kernel. This is the same function, for a CPU.

As a script, it runs `rltasks` with that function in place.
"""

import sys
from itertools import pairwise
from types import SimpleNamespace

import torch
from trl.trainer import async_grpo_trainer


def attention(query, key, value, cu_seqlens_q, cu_seqlens_k, softmax_scale, **_):
    outputs = []
    for own, keys in zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True):
        parts = [tensor[slice(*span)].transpose(0, 1) for tensor, span in ((query, own), (key, keys), (value, keys))]
        rows, columns = parts[0].shape[1], parts[1].shape[1]
        mask = torch.ones(rows, columns, dtype=torch.bool).tril(columns - rows)
        output = torch.nn.functional.scaled_dot_product_attention(*parts, mask, scale=softmax_scale, enable_gqa=True)
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def install(set_attribute=setattr):
    set_attribute(async_grpo_trainer, "_flash_attn", lambda *_: SimpleNamespace(flash_attn_varlen_func=attention))
    set_attribute(async_grpo_trainer, "get_peak_flops_per_device", lambda *_: None)  # it asks CUDA for the GPU's name


if __name__ == "__main__":
    from rltasks.cli import main

    install()
    sys.exit(main(sys.argv[1:]))
