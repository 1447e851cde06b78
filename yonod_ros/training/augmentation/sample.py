"""The record that augmentations transform, and the floor geometry that several of them need."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame
from yonod_ros.core.geometry.camera import compute_ray_grid
from yonod_ros.data.labeled_frame import LabeledFrame

MIN_BOX_LENGTH_PX = 5
CAMERA_HEIGHT_RANGE_M = (0.7, 2.2)  # of a hand-held camera
MIN_FLOOR_FRACTION = 0.015  # of the pixels
FLOOR_TOLERANCE_M = 0.06


@dataclass(frozen=True)
class AugmentationSample(LabeledFrame):
    """A labeled frame with per-pixel annotations. An object that leaves the view keeps its index, with a zero box."""

    instance_mask: np.ndarray | None = None  # (H, W) int32: k + 1 on object k, and 0 on the background
    teacher_feature_indices: np.ndarray | None = None  # (H, W) int32: rows of the teacher's features, and 0 for none

    @property
    def visible_mask(self) -> np.ndarray:
        """(N,) bool: which objects are in the view."""
        return self.boxes[:, 2] > self.boxes[:, 0]

    def warp_annotations(
        self, warp_image: Callable[[np.ndarray], np.ndarray], frame: Frame, boxes: np.ndarray
    ) -> "AugmentationSample":
        """Return a sample of `frame` and `boxes`, whose per-pixel annotations are these after `warp_image`."""
        instance_mask, feature_indices = (
            None if image is None else warp_image(image) for image in (self.instance_mask, self.teacher_feature_indices)
        )
        return AugmentationSample(frame, boxes, self.labels, instance_mask, feature_indices)

    def compute_instance_areas(self) -> np.ndarray:
        """Return (N,): each object's pixel count in `instance_mask`."""
        assert self.instance_mask is not None
        return np.bincount(self.instance_mask.ravel(), minlength=len(self.labels) + 1)[1:]

    def fit_boxes_to_instances(self, keep_mask: np.ndarray) -> Self:
        """Return the sample with tight boxes from `instance_mask`. Those outside `keep_mask` (N,) become zero."""
        assert self.instance_mask is not None
        boxes = self.boxes.astype(np.float32)  # an object whose pixels all belong to another keeps its box
        for box, extent in zip(boxes, ndimage.find_objects(self.instance_mask, len(boxes)), strict=False):
            if extent:
                rows, columns = extent
                box[:] = columns.start, rows.start, columns.stop, rows.stop
        keep_mask = keep_mask & ((boxes[:, 2:] - boxes[:, :2]).min(1) >= MIN_BOX_LENGTH_PX)
        return dataclasses.replace(self, boxes=boxes * keep_mask[:, None])


def compute_height_per_depth(frame: Frame) -> np.ndarray:
    """Return (H, W) factors that convert the depth of each pixel of `frame` to its height above the camera."""
    assert frame.intrinsics is not None
    ray_x, ray_y = compute_ray_grid(frame.intrinsics, frame.size)
    up_x, up_y, up_z = frame.up or HORIZONTAL_CAMERA_UP
    return ray_x * up_x + ray_y * up_y + up_z


def estimate_camera_height(frame: Frame) -> float | None:
    """Return the camera's height above the floor in meters, or None unless `frame` shows a floor from hand height."""
    if frame.depth is None:
        return None
    distances_below_m = -(frame.depth * compute_height_per_depth(frame))[::4, ::4]
    height_m = float(np.quantile(distances_below_m, 1 - MIN_FLOOR_FRACTION / 2))
    heights_above_floor_m = height_m - distances_below_m
    floor_fraction = (np.abs(heights_above_floor_m) < FLOOR_TOLERANCE_M).mean()
    next_layer_fraction = (np.abs(heights_above_floor_m - 2 * FLOOR_TOLERANCE_M) < FLOOR_TOLERANCE_M).mean()
    # The lowest layer of a wall has fewer points than the layer above it.
    is_floor = floor_fraction > max(next_layer_fraction, MIN_FLOOR_FRACTION)
    min_height_m, max_height_m = CAMERA_HEIGHT_RANGE_M
    return height_m if is_floor and min_height_m < height_m < max_height_m else None
