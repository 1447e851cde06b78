"""The encoding is written once, for NumPy arrays and for torch tensors. This selects what they do not share."""

from types import ModuleType
from typing import Any

import numpy as np

from yonod_ros.encoding import opencv_operations

type Array = Any  # an `np.ndarray`, or a `torch.Tensor` on any device


def get_operations(array: Array) -> ModuleType:
    """Return `opencv_operations` or `torch_operations` for `array`. Both have the same functions."""
    if isinstance(array, np.ndarray):
        return opencv_operations
    from yonod_ros.encoding import torch_operations

    return torch_operations


def convert_to_numpy(array: Array) -> np.ndarray:
    """Return `array` on the host. It is copied only from another device."""
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
