"""Running a network over all frames of a dataset, each centered on a canvas at its true aspect ratio."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.letterbox import PADDING_VALUE
from yonod_ros.training.mixed.array_cache import Arrays
from yonod_ros.training.mixed.prefetch import gather_rows, map_prefetched
from yonod_ros.training.mixed.views import compute_pixel_coordinates

BATCH_SIZES = {"cuda": 64, "cpu": 4}


class CanvasBatch(NamedTuple):
    indices: np.ndarray  # (B,) of the frames.
    images: Tensor  # (B, 3, H, W) float, 0 to 255.
    extents: Tensor  # (B, 2): the fractions of the canvas's width and height that each frame covers.
    focal: Tensor  # (B,) horizontal, in units of half the canvas's width.

    def crop_maps(self, maps: Tensor, size: Size) -> Tensor:
        """Resample (B, C, h, w) maps of the canvas so that each covers its frame, at `size`."""
        return functional.grid_sample(maps, _build_grid(self.extents, size), padding_mode="border", align_corners=False)


def iterate_canvases(
    arrays: Arrays, indices: np.ndarray, size: Size, device: torch.device, title: str
) -> Iterator[CanvasBatch]:
    def read_batch(batch_indices: np.ndarray) -> tuple[np.ndarray, Tensor, Tensor]:
        color, intrinsics = (gather_rows(arrays[name], batch_indices, device) for name in ("color", "intrinsics"))
        return batch_indices, color, intrinsics

    parts = np.array_split(indices, range(BATCH_SIZES[device.type], len(indices), BATCH_SIZES[device.type]))
    batches = tqdm(map_prefetched(read_batch, parts, 2), title, len(parts), leave=False, disable=None)
    for batch_indices, color, intrinsics in batches:
        fx, fy = intrinsics.to(device, non_blocking=True)[:, :2].unbind(1)
        relative_aspect = fy / fx * size[1] / size[0]
        extents = torch.stack([relative_aspect, 1 / relative_aspect], 1).clamp(max=1)
        planes = color.to(device, non_blocking=True).permute(0, 3, 1, 2).float() - PADDING_VALUE
        images = functional.grid_sample(planes, _build_grid(1 / extents, size), align_corners=False) + PADDING_VALUE
        yield CanvasBatch(
            batch_indices, images.contiguous(memory_format=torch.channels_last), extents, fx * extents[:, 0]
        )


def _build_grid(scales: Tensor, size: Size) -> Tensor:
    x, y = torch.broadcast_tensors(*compute_pixel_coordinates(size, scales.device))
    return torch.stack([x, y], -1) * scales[:, None, None]
