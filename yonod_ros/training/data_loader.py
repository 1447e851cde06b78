"""Batching of samples, which worker processes prepare while the network trains."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.training.distributed import DistributedContext
from yonod_ros.training.signals import block_stop_signals_in_children, exit_on_parent_sigterm
from yonod_ros.training.training_dataset import TrainingSample

MAX_WORKER_COUNT = 16
CORES_PER_WORKER_WITHOUT_GPU = 4


class Batch(NamedTuple):
    """B `TrainingSample`s. Only `images` is a tensor: each tensor sent between processes holds a file descriptor."""

    images: Tensor  # (B, H, W, 3) uint8, each padded with zeros on the right and at the bottom
    image_sizes: list[Size]  # before padding
    boxes: list[np.ndarray]
    class_indices: list[np.ndarray]
    auxiliary_targets: list[np.ndarray]


def iterate_batches(
    dataset: Dataset[TrainingSample | InputError],
    steps: range,
    batch_size: int,
    worker_count: int | None,
    context: DistributedContext,
) -> Iterator[Batch]:
    """Yield this process's part of the batch for each of `steps`.

    Args:
        dataset: Step n takes its samples from index n * `batch_size` on.
        steps: The step indices.
        batch_size: The sample count of a step, over all processes.
        worker_count: The number of loader processes. None chooses it from the core count.
        context: This process's rank and device.
    """
    device_type = context.device.type
    indices = range(steps.start * batch_size + context.rank, steps.stop * batch_size, context.world_size)
    if worker_count is None:
        worker_count = choose_worker_count(device_type, context.core_count)
    local_batch_size = batch_size // context.world_size
    return load_batches(dataset, indices, local_batch_size, worker_count, _collate_samples, device_type == "cuda")


def choose_worker_count(device_type: str, core_count: int) -> int:
    """Return how many loader processes suit `core_count` cores, if the network runs on `device_type` (cpu or cuda)."""
    worker_count = core_count - 1 if device_type == "cuda" else core_count // CORES_PER_WORKER_WITHOUT_GPU
    return min(worker_count, MAX_WORKER_COUNT)


def load_batches[T](
    dataset: Dataset[Any],
    indices: Sequence[int],
    batch_size: int,
    worker_count: int,
    collate: Callable[[list[Any]], T | InputError],
    pin_memory: bool = False,
) -> Iterator[T]:
    """Yield the items of `dataset` at `indices` in order, `batch_size` at a time.

    Args:
        dataset: It must be picklable if `worker_count` is above 0.
        indices: The items to load.
        batch_size: The item count of a batch.
        worker_count: The number of loader processes. With 0, this process loads the items.
        collate: Combines the items of a batch. An `InputError` that it returns is raised in this process.
        pin_memory: Whether tensors are copied to page-locked memory, for CUDA.
    """
    loader = DataLoader(
        dataset,
        batch_size,
        sampler=indices,
        num_workers=worker_count,
        collate_fn=collate,
        pin_memory=pin_memory,
        # A fork would copy the locks of OpenCV's and torch's thread pools in whatever state they are.
        multiprocessing_context="spawn" if worker_count else None,
        worker_init_fn=_initialize_worker,
    )
    if worker_count:
        with block_stop_signals_in_children():
            batches = iter(loader)
    else:
        batches = iter(loader)
    for batch in batches:
        if isinstance(batch, InputError):
            raise batch
        yield batch


def _initialize_worker(_worker_index: int) -> None:
    exit_on_parent_sigterm()
    cv2.setNumThreads(1)
    enable_memory_reuse()


def _collate_samples(items: list[TrainingSample | InputError]) -> Batch | InputError:
    samples = []
    for item in items:
        if isinstance(item, InputError):
            return item
        samples.append(item)
    image_sizes = [get_image_size(sample.image) for sample in samples]
    max_width, max_height = np.max(image_sizes, 0)
    images = np.zeros((len(samples), max_height, max_width, 3), np.uint8)
    for padded_image, sample, (width, height) in zip(images, samples, image_sizes, strict=True):
        padded_image[:height, :width] = sample.image
    return Batch(
        torch.from_numpy(images),
        image_sizes,
        [sample.boxes for sample in samples],
        [sample.class_indices for sample in samples],
        [sample.auxiliary_targets for sample in samples],
    )
