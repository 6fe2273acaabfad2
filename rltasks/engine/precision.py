"""Which floating-point type to compute in."""

import torch


def compute_dtype(weight: torch.Tensor) -> torch.dtype:
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def suits_bf16(on_cpu: bool) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Where it doesn't, float32 is faster."""
    if on_cpu:
        return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)
