"""Parsing of CameraInfo messages."""

import numpy as np
import pytest

from test_support.messages import create_info_message
from yonod_ros import InputError
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics
from yonod_ros.messages.typestore import create_message
from yonod_ros.sensors.camera_model import parse_camera_info

INTRINSICS, SIZE = Intrinsics(500, 510, 320, 240), (640, 480)
RECTIFIED = Intrinsics(480, 480, 330, 250)
P_RECTIFIED = (RECTIFIED.to_matrix() @ np.eye(3, 4)).ravel()
PLUMB_BOB = (-0.25, 0.08, 0.002, -0.001, 0.0)


def create_roi(x, y, width, height):
    return create_message(
        "sensor_msgs/msg/RegionOfInterest", x_offset=x, y_offset=y, width=width, height=height, do_rectify=False
    )


@pytest.mark.parametrize(
    ("overrides", "rectified", "size", "expected"),
    [
        ({"p": P_RECTIFIED}, False, SIZE, INTRINSICS),
        ({"p": P_RECTIFIED}, True, SIZE, RECTIFIED),
        ({"p": P_RECTIFIED, "k": np.zeros(9)}, False, SIZE, RECTIFIED),
        ({"p": P_RECTIFIED, "k": np.full(9, np.nan)}, False, SIZE, RECTIFIED),
        ({"p": np.zeros(12), "r": np.zeros(9)}, True, SIZE, INTRINSICS),
        ({"width": 0, "height": 0}, False, SIZE, INTRINSICS),
        ({"binning_x": 2, "binning_y": 2}, False, (320, 240), (250, 255, 160, 120)),
        ({"roi": create_roi(100, 40, 400, 300)}, False, (400, 300), (500, 510, 220, 200)),
        (
            {"roi": create_roi(100, 40, 400, 300), "binning_x": 2, "binning_y": 1},
            False,
            (200, 300),
            (250, 510, 110, 200),
        ),
    ],
)
def test_parse_camera_info_selects_matrix_and_applies_binning_and_roi(overrides, rectified, size, expected):
    assert parse_camera_info(create_info_message(INTRINSICS, SIZE, **overrides), rectified, size).intrinsics == expected


def test_parse_camera_info_gives_distortion_only_for_raw_image():
    message = create_info_message(INTRINSICS, SIZE, d=np.array(PLUMB_BOB[:4]))
    assert parse_camera_info(message, False, SIZE).distortion == DistortionModel(PLUMB_BOB)
    assert parse_camera_info(message, True, SIZE).distortion is None
    assert parse_camera_info(create_info_message(INTRINSICS, SIZE, d=np.array([])), False, SIZE).distortion is None


@pytest.mark.parametrize(
    ("overrides", "size", "expected_message"),
    [
        ({"k": np.zeros(9), "p": np.full(12, np.nan)}, SIZE, "neither K nor P"),
        ({}, (320, 240), "describes a 640x480 image, but the image is 320x240"),
        ({"width": 320, "height": 240}, (320, 240), "principal point"),
        ({"d": np.ones(20)}, SIZE, "20 coefficients"),
    ],
)
def test_parse_camera_info_rejects_invalid_calibration(overrides, size, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_camera_info(create_info_message(INTRINSICS, SIZE, **overrides), False, size)
