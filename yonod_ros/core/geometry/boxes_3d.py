"""Upright 3D boxes as rows of seven, in a frame whose z is up: center, length, width, height and yaw.

Two boxes are compared by their faces along the axes of one of them, the anchor: the three low faces, the three high
ones, and the yaw difference modulo a quarter turn.
"""

import math

import numpy as np

TILT_STD = math.radians(2)  # of a box about its horizontal axes
QUARTER_TURN = math.pi / 2
CENTER, SIZE, YAW = slice(0, 3), slice(3, 6), 6
LOW, HIGH, YAW_OFFSET = slice(0, 3), slice(3, 6), 6


def transform_boxes(boxes: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Move `boxes` (N, 7) by the (4, 4) `transform`. They stay upright, so a tilt moves only their centers."""
    yaw_offset = math.atan2(transform[1, 0] - transform[0, 1], transform[0, 0] + transform[1, 1])
    centers = boxes[:, CENTER] @ transform[:3, :3].T + transform[:3, 3]
    return np.column_stack([centers, boxes[:, SIZE], boxes[:, YAW] + yaw_offset]).astype(np.float32)


def rotate_to_anchor_axes(anchors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` (..., 3) in the axes of `anchors` (..., 7)."""
    cosine, sine = np.cos(anchors[..., YAW]), np.sin(anchors[..., YAW])
    x, y, rotated = vectors[..., 0], vectors[..., 1], vectors.copy()
    rotated[..., 0], rotated[..., 1] = x * cosine + y * sine, y * cosine - x * sine
    return rotated


def swap_horizontal_axes(extents: np.ndarray, quarter_turns: np.ndarray) -> np.ndarray:
    """Return `extents` (..., 3) along a box's axes, after those axes are rotated by `quarter_turns`."""
    return np.where(quarter_turns[..., None].astype(int) & 1, extents[..., [1, 0, 2]], extents)


def encode_box_faces(anchors: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 7) faces of `boxes` in the axes of `anchors`; the two broadcast."""
    yaw_offset = boxes[..., YAW] - anchors[..., YAW]
    quarters = np.rint(yaw_offset / QUARTER_TURN)
    center = rotate_to_anchor_axes(anchors, boxes[..., CENTER] - anchors[..., CENTER])
    half = swap_horizontal_axes(boxes[..., SIZE], quarters) / 2
    return np.concatenate([center - half, center + half, (yaw_offset - quarters * QUARTER_TURN)[..., None]], -1)


def decode_box_faces(anchors: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Invert `encode_box_faces`, for (N, 7) `anchors` and `faces`."""
    centers = anchors[:, CENTER] + rotate_to_anchor_axes(-anchors, (faces[:, LOW] + faces[:, HIGH]) / 2)
    return np.column_stack([centers, faces[:, HIGH] - faces[:, LOW], anchors[:, YAW] + faces[:, YAW_OFFSET]])


def compute_axis_aligned_iou(anchors: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the IoU of `anchors` and of the boxes with `faces` in their axes, ignoring the yaw difference."""
    half = anchors[..., SIZE] / 2
    intersection = _compute_volume(
        np.maximum(np.minimum(half, faces[..., HIGH]) - np.maximum(-half, faces[..., LOW]), 0)
    )
    return intersection / (
        _compute_volume(anchors[..., SIZE]) + _compute_volume(faces[..., HIGH] - faces[..., LOW]) - intersection
    )


def _compute_volume(extents: np.ndarray) -> np.ndarray:
    return extents[..., 0] * extents[..., 1] * extents[..., 2]  # far quicker than a product over a short axis


def compute_rotated_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the exact IoU of the boxes `first` and `second`, each (7,). It requires the `train` extra."""
    from shapely import Polygon

    footprints = []
    for x, y, _, length, width, _, yaw in (first.tolist(), second.tolist()):
        corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (length / 2, width / 2)
        footprints.append(
            Polygon(corners @ np.array([(math.cos(yaw), math.sin(yaw)), (-math.sin(yaw), math.cos(yaw))]) + (x, y))
        )
    tops, bottoms = ([float(box[2] + sign * box[5] / 2) for box in (first, second)] for sign in (1, -1))
    intersection = footprints[0].intersection(footprints[1], grid_size=1e-9).area * max(min(tops) - max(bottoms), 0)
    return float(intersection / (math.prod(first[SIZE].tolist()) + math.prod(second[SIZE].tolist()) - intersection))
