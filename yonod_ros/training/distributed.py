"""Data-parallel training (DDP) under torchrun. Together, the processes compute what one process would."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, override

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from yonod_ros.core.errors import InputError
from yonod_ros.core.process import count_usable_cores


@dataclass(frozen=True)
class DistributedContext:
    """This process's position among the training processes. With a `world_size` of 1, nothing communicates."""

    device: torch.device
    core_count: int  # of this process
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files and prints."""
        return self.rank == 0

    def synchronize_ranks(self) -> None:
        """Block until every process has called this."""
        if self.world_size > 1:
            distributed.barrier()

    def gather_objects[T](self, value: T) -> list[T]:
        """Return the `value` of every process, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def sum_across_ranks(self, value: Tensor) -> Tensor:
        """Return the differentiable sum of every process's `value`."""
        return _AllReduceSum.apply(value) if self.world_size > 1 else value

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return `module` with its gradients averaged across the processes."""
        return DistributedDataParallel(module) if self.world_size > 1 else module

    def synchronize_batch_norm(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context in which batch normalization uses the statistics of all processes' samples."""
        return _SyncBatchNormMode(self) if self.world_size > 1 else contextlib.nullcontext()


@contextlib.contextmanager
def initialize_distributed() -> Iterator[DistributedContext]:
    """Select this process's device, and join the process group that torchrun's environment variables describe."""
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    local_world_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    device, core_count = torch.device("cpu"), max(count_usable_cores() // local_world_size, 1)
    if torch.cuda.is_available():
        if local_world_size > (gpu_count := torch.cuda.device_count()):
            raise InputError(f"{local_world_size} processes require one GPU each, and this machine has {gpu_count}")
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if world_size == 1:
        yield DistributedContext(device, core_count)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    context = DistributedContext(device, core_count, distributed.get_rank(), world_size)
    if not context.is_main_process:
        logging.getLogger("yonod_ros").setLevel(logging.ERROR)  # every process would log the same warnings
    yield context
    # Skipped after an exception: it could block on the other processes, which torchrun terminates.
    distributed.destroy_process_group()


class _AllReduceSum(torch.autograd.Function):
    """Sums a tensor across the processes, and likewise its gradient."""

    @staticmethod
    def forward(_context: Any, value: Tensor) -> Tensor:
        total = value.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _AllReduceSum.forward(context, gradients[0])


class _SyncBatchNormMode(TorchFunctionMode):
    """Replaces torch's SyncBatchNorm, which rejects the CPU and drops the activations of timm's fused layers."""

    def __init__(self, context: DistributedContext) -> None:
        super().__init__()
        self._context = context

    @override
    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        uses_batch_statistics = function is functional.batch_norm and kwargs.get("training")
        return (self._normalize_batch if uses_batch_statistics else function)(*args, **kwargs)

    def _normalize_batch(self, features: Tensor, running_mean: Tensor, running_var: Tensor, **options: Any) -> Tensor:
        world_size = self._context.world_size
        local_variance, local_mean = torch.var_mean(features.float(), (0, 2, 3), correction=0)
        local_moments = torch.stack([local_mean, local_variance + local_mean.square()])
        mean, mean_square = self._context.sum_across_ranks(local_moments) / world_size
        variance = (mean_square - mean.square()).clamp(min=0)
        element_count = features[:, 0].numel() * world_size
        with torch.no_grad():
            running_mean.lerp_(mean, options["momentum"])
            running_var.lerp_(variance * (element_count / (element_count - 1)), options["momentum"])
        scale = options["weight"] * (variance + options["eps"]).rsqrt()
        shift = options["bias"] - mean * scale
        return torch.addcmul(shift[:, None, None], features, scale[:, None, None]).to(features.dtype)
