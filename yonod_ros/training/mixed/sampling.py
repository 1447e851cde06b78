"""Drawing frames from several datasets. A draw depends only on its random generator, so a run can resume anywhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yonod_ros.core.geometry.camera import Size
from yonod_ros.training.mixed.array_cache import Arrays
from yonod_ros.training.mixed.prefetch import gather_rows
from yonod_ros.training.mixed.views import sample_views

IMAGE_ARRAYS = ("color", "depth", "features")


class SampledFrames(NamedTuple):
    groups: list[dict[str, Tensor]]  # The IMAGE_ARRAYS of each dataset, whose sizes differ.
    fields: dict[str, Tensor]  # All other arrays, concatenated over the datasets, and those of `sample_views`.

    def to(self, device: torch.device) -> "SampledFrames":
        fields, *groups = (
            {name: tensor.to(device, non_blocking=True) for name, tensor in tensors.items()}
            for tensors in (self.fields, *self.groups)
        )
        return SampledFrames(groups, fields)


class FrameSampler:
    """`frame_weights` has an array for each dataset, whose sum is that dataset's sampling weight."""

    def __init__(self, datasets: Sequence[Arrays], frame_weights: Sequence[np.ndarray], device: torch.device) -> None:
        self._datasets, self._device = datasets, device
        self._cumulative_weights = np.concatenate(frame_weights).cumsum()
        self._offsets = np.cumsum([0, *map(len, frame_weights)])

    def sample_frames(
        self, count: int, size: Size, zoom_range: tuple[float, float], rng: np.random.Generator
    ) -> SampledFrames:
        """Draw `count` frames and a view of each. Stratified sampling keeps each dataset's fraction in every batch."""
        positions = (np.arange(count) + rng.random(count)) / count * self._cumulative_weights[-1]
        flat_indices = self._cumulative_weights.searchsorted(positions, "right")
        groups, rows = [], []
        for arrays, start, stop in zip(self._datasets, self._offsets, self._offsets[1:], strict=False):
            if len(indices := flat_indices[(flat_indices >= start) & (flat_indices < stop)] - start):
                names = [name for name in IMAGE_ARRAYS if name in arrays]
                groups.append({name: gather_rows(arrays[name], indices, self._device) for name in names})
                rows.append({name: array[indices] for name, array in arrays.items() if name not in names})
        fields = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        fields |= sample_views(fields["intrinsics"], fields["up"], size, zoom_range, rng)
        tensors = {name: gather_rows(array, np.arange(count), self._device) for name, array in fields.items()}
        return SampledFrames(groups, tensors)
