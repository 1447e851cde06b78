"""Images whose TF frame has body axes."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from test_support.frames import downsample_frame
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_header_at, create_imu_message
from test_support.stream_harness import StreamHarness, create_stub_pipeline
from yonod_ros.core.geometry.transforms import BODY_FROM_OPTICAL
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.typestore import create_tf_message

OPTICAL_AXES = BODY_FROM_OPTICAL[:3, :3]


def pitch_down(degrees):
    return Rotation.from_euler("y", degrees, degrees=True).as_matrix()


def lookup_viewing_direction(frame, frame_id, base_from_frame, **settings):
    """Return the optical axis in base_link, or None if there are no 3D boxes, and the harness."""
    header = create_header_at(1.0, frame_id)
    messages = {InputTopic.TF_STATIC: create_tf_message(create_header_at(0, "base_link"), frame_id, base_from_frame)}
    for topic, message in create_camera_messages(downsample_frame(frame), 1.0).items():
        messages[topic] = dataclasses.replace(message, header=header)
    harness = StreamHarness(create_stub_pipeline(), target_frame="base_link", **settings)
    target = harness.stream.lookup_target(harness.send_and_wait(messages).captured_frame)
    return target and target.target_from_optical[:3, 2], harness


@pytest.mark.parametrize(("frame_id", "pitch_deg"), [("camera", 0), ("camera", 45), ("robot/camera_link/rgbd", 70)])
def test_frame_with_body_axes_gives_correct_transform(bedroom_view, frame_id, pitch_deg):
    direction, harness = lookup_viewing_direction(bedroom_view.frame, frame_id, pitch_down(pitch_deg))
    assert direction == pytest.approx(pitch_down(pitch_deg)[:, 0])
    assert not harness.warnings


@pytest.mark.parametrize("frame_id", ["camera", "rgb_camera_link", "camera_optical"])
@pytest.mark.parametrize(
    ("pitch_deg", "roll_deg"), [(10, 0), (-40, 0), (90, 0), (10, 90), (0, -90), (10, -90), (10, 180)]
)
def test_optical_frame_is_kept_in_any_mounting(bedroom_view, frame_id, pitch_deg, roll_deg):
    rotation = pitch_down(pitch_deg) @ OPTICAL_AXES @ Rotation.from_euler("z", roll_deg, degrees=True).as_matrix()
    direction, harness = lookup_viewing_direction(bedroom_view.frame, frame_id, rotation)
    assert direction == pytest.approx(rotation[:, 2])
    assert not harness.warnings


def test_body_axes_under_optical_name_give_no_3d_boxes_unless_tf_is_trusted(bedroom_view):
    direction, harness = lookup_viewing_direction(bedroom_view.frame, "camera_optical", np.eye(3))
    assert direction is None
    assert harness.has_warning("no 3D boxes: up lies along the viewing axis")
    direction, _ = lookup_viewing_direction(bedroom_view.frame, "camera_optical", np.eye(3), up_source="tf")
    assert direction == pytest.approx((0, 0, 1))


def test_body_axes_that_only_imu_reveals_give_no_3d_boxes(bedroom_view):
    imu_message = create_imu_message((0, 0, 9.8), frame_id=COLOR_FRAME_ID, orientation_absent=True)
    messages = {InputTopic.IMU: imu_message} | create_camera_messages(downsample_frame(bedroom_view.frame), 1.0)
    harness = StreamHarness(create_stub_pipeline())
    assert harness.stream.lookup_target(harness.send_and_wait(messages).captured_frame) is None
    assert harness.has_warning("up_source:=imu")
