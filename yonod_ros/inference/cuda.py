"""Whether CUDA can be used. A machine without an NVIDIA driver does not pay for importing torch to find out."""

import functools
import logging
import sys
from pathlib import Path

from yonod_ros.core.extras import is_installed

logger = logging.getLogger(__name__)

# Of a desktop's driver, of a Jetson's, and of WSL's.
_NVIDIA_PATHS = (
    "/proc/driver/nvidia",
    "/dev/nvidiactl",
    "/dev/nvgpu",
    "/dev/nvhost-gpu",
    "/usr/lib/wsl/lib/libcuda.so",
)
_ROCM_PATH = Path("/dev/kfd")  # torch presents it as CUDA


def has_nvidia_gpu() -> bool:
    return any(Path(name).exists() for name in _NVIDIA_PATHS)


def is_cuda_usable() -> bool:
    if not (sys.modules.get("torch") or ((has_nvidia_gpu() or _ROCM_PATH.exists()) and is_installed("torch"))):
        return False
    import torch

    return torch.cuda.is_available()


@functools.cache
def warn_once_if_gpu_is_unused() -> None:
    if has_nvidia_gpu() and not is_cuda_usable():
        cause = "the installed torch cannot use it" if is_installed("torch") else "the extra 'cuda' is not installed"
        logger.warning("this machine has an NVIDIA GPU, but %s, so the CPU is used; see docs/robot.md", cause)
