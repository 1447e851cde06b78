"""Reading from memory-mapped arrays in threads, ahead of the device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor


def map_prefetched[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Iterator[R]:
    """Yield `function(item)` in order, with at most `thread_count` results computed in advance."""
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def gather_rows(array: np.ndarray, indices: np.ndarray, device: torch.device) -> Tensor:
    """Copy `array[indices]` to a host tensor, which is pinned if `device` is a GPU."""
    shape, dtype = (len(indices), *array.shape[1:]), getattr(torch, array.dtype.name)
    rows = torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")
    np.take(array, indices, axis=0, out=rows.numpy(), mode="clip")  # The default mode copies twice.
    return rows
