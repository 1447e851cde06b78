"""Frames with ground-truth 2D boxes and 3D centers, and a baseline for 3D localization."""

from typing import NamedTuple

import numpy as np

from test_support.real_data import read_sunrgbd_calibration, read_sunrgbd_depth
from yonod_ros import Detection, Frame
from yonod_ros.data.simulation.raycast import compute_item_bounds
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d


class BoxTestCase(NamedTuple):
    frame: Frame
    detections: list
    centers: np.ndarray  # in the optical frame
    headings: np.ndarray  # a horizontal axis of each box, in the optical frame


def create_simulated_case(view):
    rotation, position = view.camera.rotation, view.camera.position
    detections = [
        Detection(label, 1.0, tuple(box)) for label, box in zip(view.labels, view.boxes.tolist(), strict=True)
    ]
    centers = np.reshape([compute_item_bounds(item)[0] - position for item in view.items], (-1, 3))
    headings = np.reshape([(np.cos(item.yaw), np.sin(item.yaw), 0) for item in view.items], (-1, 3))
    return BoxTestCase(view.frame, detections, centers @ rotation, headings @ rotation)


def load_sunrgbd_case(data_directory):
    """Return SUN RGB-D's frame 000001, with the boxes of the dataset's annotators."""
    directory = data_directory / "sunrgbd/sunrgbd_trainval"
    tilt, intrinsics, up = read_sunrgbd_calibration(directory / "calib/000001.txt")
    rows = [line.split() for line in (directory / "label/000001.txt").read_text().splitlines()]
    values = np.array([row[1:] for row in rows], float)
    boxes = np.hstack([values[:, :2], values[:, :2] + values[:, 2:4]]) - 1
    detections = [Detection(row[0], 1.0, tuple(box)) for row, box in zip(rows, boxes.tolist(), strict=True)]
    to_optical = tilt[:, [0, 2, 1]] * (1, -1, 1)
    frame = Frame(None, read_sunrgbd_depth(directory / "depth_raw/000001.png"), intrinsics, up)
    return BoxTestCase(
        frame, detections, values[:, 4:7] @ to_optical, np.pad(values[:, 10:], ((0, 0), (0, 1))) @ to_optical
    )


def estimate_centers(frame, detections, **options):
    boxes = [detection.box_3d for detection in estimate_boxes_3d(frame, detections, **options)]
    return np.reshape([box.center if box else (np.nan,) * 3 for box in boxes], (-1, 3))


def compute_median_depth_centers(frame, detections):
    """The baseline: each box's center, at the median of the depth inside the box."""
    (fx, fy, cx, cy), centers = frame.intrinsics, []
    for left, top, right, bottom in (detection.box for detection in detections):
        inside = frame.depth[round(top) : round(bottom), round(left) : round(right)]
        z = np.median(inside[inside > 0]) if inside.any() else np.nan
        centers.append((((left + right - 1) / 2 - cx) / fx * z, ((top + bottom - 1) / 2 - cy) / fy * z, z))
    return np.reshape(centers, (-1, 3))


def compute_center_errors(cases, method=estimate_centers):
    """Return the errors of `method` in meters. An object without a 3D box has an infinite error."""
    errors = [np.linalg.norm(method(case.frame, case.detections) - case.centers, axis=1) for case in cases]
    return np.nan_to_num(np.concatenate(errors), nan=np.inf)
