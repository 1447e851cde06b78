"""Calls into torch during inference."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from yonod_ros.inference.runtimes.base import Runner


@contextmanager
def enter_inference_mode(thread_count: int) -> Iterator[None]:
    """Use no gradients and `thread_count` threads within the block. Threads that torch wakes spin long after it."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(previous_count)


def run_on_tensor(runner: Runner, tensor: Tensor) -> list[Tensor]:
    """Call `runner` on `tensor`, which is on the runtime's device. No data is copied."""
    return [torch.as_tensor(output) for output in runner(tensor.numpy() if tensor.is_cpu else tensor)]


def upload_to_device(array: np.ndarray, device: str) -> Tensor:
    # torch accepts neither negative strides, as in image[..., ::-1], nor read-only buffers.
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    # torch keeps a pool of pinned buffers, and reuses one only after its copy has completed.
    return tensor.pin_memory().to("cuda", non_blocking=True) if device == "cuda" else tensor.to(device)
