"""What a depth image shows at the position of an object that was not detected."""

from enum import Enum, auto

import numpy as np

from yonod_ros.core.geometry.boxes_3d import CENTER, SIZE, rotate_to_anchor_axes
from yonod_ros.mapping.observation import MAX_OBJECT_RANGE_M, FrameObservation

VIEW_FRACTION = 0.85  # of the image, in which the object's center must be
CORE_MARGIN_M, MAX_CORE_MARGIN_FRACTION = 0.15, 0.25  # the box shrinks by this, to exclude walls and the floor
TOP_MARGIN_M = 0.1  # and grows upwards, to include a table's top
MIN_RAY_COUNT = 10
OCCLUSION_MARGIN_M, MAX_OCCLUDED_FRACTION = 0.45, 0.35
MIN_EMPTY_FRACTION = 0.95
MIN_EMPTY_CLEARANCE_M = 0.3  # from the front of a flat object to what the rays hit, since the pose has errors


class Visibility(Enum):
    HIDDEN = auto()  # out of view, or behind something
    OCCUPIED = auto()
    EMPTY = auto()


def select_boxes_in_view(boxes: np.ndarray, observation: FrameObservation) -> np.ndarray:
    """Return an (N,) mask of the `boxes` (N, 7) whose centers are in the image and in range."""
    centers = (boxes[:, CENTER] - observation.camera_position) @ observation.map_from_optical[:3, :3]
    depths, (low, high) = centers[:, 2:], observation.ray_limits * VIEW_FRACTION
    is_in_image = ((centers[:, :2] > low * depths) & (centers[:, :2] < high * depths)).all(1)
    return is_in_image & (np.linalg.norm(centers, axis=1) < MAX_OBJECT_RANGE_M)


def check_visibility(box: np.ndarray, observation: FrameObservation) -> Visibility:
    """Return what the rays through `box` (7,), which is in view, end on."""
    margins = np.minimum(CORE_MARGIN_M, MAX_CORE_MARGIN_FRACTION * box[SIZE])
    low, high = margins - box[SIZE] / 2, box[SIZE] / 2 - margins
    high[2] += margins[2] + TOP_MARGIN_M
    origin = rotate_to_anchor_axes(box, observation.camera_position - box[CENTER])[:, None]
    rays = rotate_to_anchor_axes(box, observation.cloud - observation.camera_position).T + 1e-9
    first, second = (low[:, None] - origin) / rays, (high[:, None] - origin) / rays
    entries, exits = np.minimum(first, second).max(0), np.maximum(first, second).min(0)  # 1 is the measured point
    if np.count_nonzero(is_crossing := (entries < exits) & (entries > 0)) < MIN_RAY_COUNT:
        return Visibility.HIDDEN
    entry_gaps = (1 - entries[is_crossing]) * np.linalg.norm(rays[:, is_crossing], axis=0)
    if np.mean(entry_gaps < -OCCLUSION_MARGIN_M) > MAX_OCCLUDED_FRACTION:
        return Visibility.HIDDEN
    is_beyond = exits[is_crossing] < 1
    is_empty = is_beyond.mean() >= MIN_EMPTY_FRACTION and np.median(entry_gaps) > MIN_EMPTY_CLEARANCE_M
    return Visibility.EMPTY if is_empty else Visibility.OCCUPIED
