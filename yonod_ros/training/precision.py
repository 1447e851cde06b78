"""Mixed-precision training."""

import contextlib
import functools
from pathlib import Path

import torch
from timm.models.vision_transformer import Attention
from torch import Tensor, nn

from yonod_ros.training.config import Precision

BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}


def select_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the dtype for `precision`. `auto` selects the narrowest that `device` computes natively."""
    if precision is not Precision.AUTO:
        return getattr(torch, precision.value)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    with contextlib.suppress(OSError):
        if BFLOAT16_CPU_FLAGS.intersection(Path("/proc/cpuinfo").read_text(encoding="utf-8").split()):
            return torch.bfloat16
    return torch.float32


def create_autocast(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Return a context that computes in `dtype` on `device`. It is disabled for float32."""
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def avoid_slow_cpu_kernels(network: nn.Module, dtype: torch.dtype, device: torch.device) -> None:
    """Modify `network` in place, if `device` is a CPU and `dtype` has 16 bits, so that it avoids two slow kernels.

    They are the gradient of a depthwise convolution, and fused attention, which runs at half the speed of unfused.
    """
    if device.type != "cpu" or dtype == torch.float32:
        return
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.forward = functools.partial(_convolve_in_float32, layer)  # type: ignore[method-assign]
        elif isinstance(layer, Attention):
            layer.fused_attn = False  # type: ignore[misc]


def _convolve_in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(layer).forward(layer, features.float())
