"""Selection of the source of the up vector."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from test_support.frames import downsample_frame, unproject_frame
from test_support.messages import (
    COLOR_FRAME_ID,
    create_camera_messages,
    create_cloud_message,
    create_header_at,
    create_imu_message,
)
from test_support.stream_harness import StreamHarness
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.typestore import create_tf_message

BODY_FROM_OPTICAL_ROTATION = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], float)  # in forward, left, up


def create_pitched_rotation(degrees):
    """Return the rotation of an optical frame that looks down by `degrees`."""
    return Rotation.from_euler("y", degrees, degrees=True).as_matrix() @ BODY_FROM_OPTICAL_ROTATION


def approximate_pitched_up(degrees):
    return pytest.approx((0, -np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))), abs=1e-3)


@pytest.fixture
def depth_messages(bedroom_view):
    return create_camera_messages(downsample_frame(bedroom_view.frame), 10.0, rgb=False)


def get_source_and_up(frame_result):
    return frame_result.result.up_source, frame_result.captured_frame.frame.up


def test_tf_is_read_at_image_stamp(pipeline, depth_messages):
    harness = StreamHarness(pipeline, up=(0, -1, 0))
    harness.send_messages(
        {
            InputTopic.TF_STATIC: create_tf_message(
                create_header_at(0, "/head"), COLOR_FRAME_ID, BODY_FROM_OPTICAL_ROTATION
            ),
            InputTopic.IMU: create_imu_message((0, -9.8, 0), seconds=10, frame_id=COLOR_FRAME_ID),
        }
    )
    for seconds, pitch in ((9.9, 10), (10.1, 20), (10.5, 70)):
        harness.send_messages(
            {
                InputTopic.TF: create_tf_message(
                    create_header_at(seconds, "odom"),
                    "head",
                    create_pitched_rotation(pitch) @ BODY_FROM_OPTICAL_ROTATION.T,
                )
            }
        )
    assert get_source_and_up(harness.send_and_wait(depth_messages)) == ("tf", approximate_pitched_up(15))


def test_stale_tf_is_not_used(pipeline, depth_messages):
    frame_result = StreamHarness(pipeline).send_and_wait(
        {InputTopic.TF: create_tf_message(create_header_at(5, "odom"), COLOR_FRAME_ID, create_pitched_rotation(40))}
        | depth_messages
    )
    assert frame_result.result.up_source == "depth"


def test_up_parameter_has_priority_over_estimate(pipeline, depth_messages):
    assert StreamHarness(pipeline, up=(0, -1, 0)).send_and_wait(depth_messages).result.up_source == "parameter"
    assert StreamHarness(pipeline, up_source="depth").send_and_wait(depth_messages).result.up_source == "depth"
    harness = StreamHarness(pipeline, up=(), up_source="tf")
    assert harness.send_and_wait(depth_messages).result.up_source == "depth"
    assert harness.has_warning("up_source is tf, but it gives nothing")


GRAVITY_AT_20 = (0, -9.21, -3.352)
ROTATION_AT_20 = Rotation.from_matrix(create_pitched_rotation(20))


@pytest.mark.parametrize(
    "message",
    [
        create_imu_message(GRAVITY_AT_20),
        create_imu_message(GRAVITY_AT_20, (0, 0, 0, 1)),
        create_imu_message(GRAVITY_AT_20, (0.5, 0.5, 0.5, 0.5), orientation_absent=True),
        create_imu_message((4, -9, -3), ROTATION_AT_20.as_quat()),
        create_imu_message((4, -9, -3), (Rotation.from_euler("x", np.pi) * ROTATION_AT_20).as_quat()),
    ],
    ids=["zero quaternion", "unset quaternion", "marked absent", "orientation while braking", "north east down"],
)
def test_imu_gives_up_from_orientation_or_acceleration(pipeline, depth_messages, message):
    message.header = create_header_at(10, "imu_link")
    messages = {
        InputTopic.IMU: message,
        InputTopic.TF_STATIC: create_tf_message(create_header_at(0), "imu_link", np.eye(3)),
    } | depth_messages
    assert get_source_and_up(StreamHarness(pipeline, up=(0, -1, 0)).send_and_wait(messages)) == (
        "imu",
        approximate_pitched_up(20),
    )


def test_imu_frame_missing_from_tf_warns_and_can_be_overridden(pipeline, depth_messages):
    messages = {
        InputTopic.IMU: create_imu_message((0, 0, 9.8), seconds=10, frame_id="accel_gyro"),
        InputTopic.TF_STATIC: create_tf_message(
            create_header_at(0, "accel"), COLOR_FRAME_ID, create_pitched_rotation(30)
        ),
    } | depth_messages
    harness = StreamHarness(pipeline)
    assert harness.send_and_wait(messages).result.up_source == "depth"
    assert harness.has_warning("TF does not link 'accel_gyro'")
    assert get_source_and_up(StreamHarness(pipeline, imu_frame="accel").send_and_wait(messages)) == (
        "imu",
        approximate_pitched_up(30),
    )


def test_image_with_body_frame_id_warns_and_can_be_overridden(pipeline, depth_messages):
    body_transforms = create_tf_message(
        create_header_at(0, "base_link"), COLOR_FRAME_ID, create_pitched_rotation(20) @ BODY_FROM_OPTICAL_ROTATION.T
    )
    body_transforms.transforms += create_tf_message(
        create_header_at(0), "true_optical", BODY_FROM_OPTICAL_ROTATION
    ).transforms
    harness = StreamHarness(pipeline)
    assert harness.send_and_wait({InputTopic.TF_STATIC: body_transforms} | depth_messages).result.up_source == "depth"
    assert harness.has_warning("along the viewing axis")
    frame_result = StreamHarness(pipeline, optical_frame="true_optical").send_and_wait(
        {InputTopic.TF_STATIC: body_transforms} | depth_messages
    )
    assert get_source_and_up(frame_result) == ("tf", approximate_pitched_up(20))


def test_cloud_in_body_axes_gets_up_in_optical_frame(pipeline, bedroom_view):
    points = unproject_frame(downsample_frame(bedroom_view.frame)) @ BODY_FROM_OPTICAL_ROTATION.T
    extrinsics = create_tf_message(
        create_header_at(0, "base_link"), "camera_link", create_pitched_rotation(20) @ BODY_FROM_OPTICAL_ROTATION.T
    )
    frame_result = StreamHarness(pipeline).send_and_wait(
        {InputTopic.TF_STATIC: extrinsics, InputTopic.POINTS: create_cloud_message(points, frame_id="camera_link")}
    )
    assert get_source_and_up(frame_result) == ("tf", approximate_pitched_up(20))


@pytest.mark.parametrize(
    ("parent", "settings", "is_needed"),
    [
        ("base_link", {}, True),
        ("base_link", {"gravity_frames": ["base_link"]}, False),
        ("odom", {}, False),
        ("other", {"up_source": "depth"}, False),
    ],
)
def test_dynamic_transforms_are_needed_only_without_static_path(pipeline, depth_messages, parent, settings, is_needed):
    harness = StreamHarness(pipeline, **settings)
    harness.send_and_wait(
        {
            InputTopic.TF_STATIC: create_tf_message(
                create_header_at(0, parent), COLOR_FRAME_ID, create_pitched_rotation(0)
            )
        }
        | depth_messages
    )
    assert harness.stream.assembler.needs_dynamic_transforms(pipeline.sensor_config) is is_needed


def test_imu_without_gravity_is_ignored_and_reported(pipeline, depth_messages):
    harness = StreamHarness(pipeline)
    imu_message = create_imu_message((0.2, 0.1, -0.05), seconds=10, frame_id=COLOR_FRAME_ID, orientation_absent=True)
    assert harness.send_and_wait({InputTopic.IMU: imu_message} | depth_messages).result.up_source == "depth"
    assert harness.has_warning("has gravity been removed")
