"""Draws a map's objects from above."""

from collections.abc import Sequence

import cv2
import numpy as np

from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.result import Detection3D
from yonod_ros.visualization.drawing import draw_text, get_class_color

BACKGROUND_COLOR, GRID_COLOR, PATH_COLOR = (32, 32, 32), (58, 58, 58), (200, 200, 200)
MARGIN_M, MIN_SPAN_M = 0.6, 5.0
MAX_GRID_LINE_COUNT = 60
MAX_LABEL_COUNT = 80
_FOOTPRINT = np.array([(0.5, 0.5, 0), (-0.5, 0.5, 0), (-0.5, -0.5, 0), (0.5, -0.5, 0)])


def draw_map(objects: Sequence[Detection3D], camera_path: np.ndarray, size: Size) -> np.ndarray:
    """Return an RGB image of `size` with the footprints of `objects` and the (N, 2) `camera_path`, on a 1 m grid.

    x is to the right, and y is up.
    """
    objects = sorted(objects, key=lambda item: item.box.center[2] + item.box.size[2] / 2)
    footprints = [
        ((_FOOTPRINT * item.box.size) @ np.transpose(item.box.rotation) + item.box.center)[:, :2] for item in objects
    ]
    points = np.vstack([*footprints, camera_path]) if len(objects) or len(camera_path) else np.zeros((1, 2))
    center = (points.min(0) + points.max(0)) / 2
    scale = (size / np.maximum(np.ptp(points, 0) + 2 * MARGIN_M, MIN_SPAN_M)).min()

    def convert_to_pixels(positions: np.ndarray) -> np.ndarray:
        return np.rint((positions - center) * (scale, -scale) + np.divide(size, 2)).astype(np.int32)

    image = np.full((size[1], size[0], 3), BACKGROUND_COLOR, np.uint8)
    if (line_count := int(max(size) / scale) // 2 + 1) <= MAX_GRID_LINE_COUNT // 2:
        for x, y in convert_to_pixels(center.round() + np.arange(-line_count, line_count + 1)[:, None]).tolist():
            cv2.line(image, (x, 0), (x, size[1]), GRID_COLOR)
            cv2.line(image, (0, y), (size[0], y), GRID_COLOR)
    cv2.polylines(image, [convert_to_pixels(camera_path)], False, PATH_COLOR, 1, cv2.LINE_AA)
    for item, footprint in zip(objects, footprints, strict=True):
        cv2.polylines(image, [convert_to_pixels(footprint)], True, get_class_color(item.label), 2, cv2.LINE_AA)
    for item in objects[:MAX_LABEL_COUNT]:
        x, y = convert_to_pixels(np.array(item.box.center[:2])).tolist()
        draw_text(image, f"{item.label} {item.id}", x - 24, y + 8, get_class_color(item.label), BACKGROUND_COLOR, 0.36)
    return image
