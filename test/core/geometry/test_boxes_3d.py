"""Geometry of upright 3D boxes."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yonod_ros.core.geometry.boxes_3d import compute_rotated_iou, decode_box_faces, encode_box_faces


def test_rotated_iou_is_exact():
    cube, rotated = np.array([0, 0, 0, 1, 1, 1, 0.0]), np.array([0, 0, 0.5, 1, 1, 1, math.pi / 4])
    intersection = 2 * (math.sqrt(2) - 1) / 2
    assert compute_rotated_iou(cube, rotated) == pytest.approx(intersection / (2 - intersection), 1e-4)
    assert compute_rotated_iou(cube, cube + np.eye(7)[2]) == 0


@given(st.floats(-7, 7), st.floats(-7, 7))
def test_box_faces_round_trip_for_any_anchor(anchor_yaw, yaw):
    anchor, box = np.array([[1, 2, 0, 1, 1, 1, anchor_yaw]]), np.array([[0.5, 3, 1, 2, 0.5, 0.8, yaw]])
    assert compute_rotated_iou(decode_box_faces(anchor, encode_box_faces(anchor, box))[0], box[0]) > 0.999
