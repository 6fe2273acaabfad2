"""Which floating-point type to compute in."""

import torch


def suits_bf16(on_cpu: bool) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Where it doesn't, float32 is faster."""
    if on_cpu:
        return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)
