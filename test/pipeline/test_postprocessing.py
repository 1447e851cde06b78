"""3D boxes in their target frame."""

import math

import numpy as np
import pytest

from test_support.frames import downsample_frame, unproject_frame
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_cloud_message, create_header_at
from test_support.stream_harness import StreamHarness
from yonod_ros import Frame
from yonod_ros.core.geometry.transforms import BODY_FROM_OPTICAL
from yonod_ros.data.simulation.raycast import compute_item_bounds
from yonod_ros.messages.input_topics import InputTopic, RecordedEvent
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.pipeline.playback import postprocess_steps, process_events
from yonod_ros.pipeline.postprocessing import postprocess_frame
from yonod_ros.sensors.config import SensorConfig


def get_bed_center(bedroom_view):
    return compute_item_bounds(bedroom_view.items[bedroom_view.labels.index("bed")])[0]


def locate_bed(harness, messages):
    frame_result = postprocess_frame(harness.stream.create_postprocess_request(harness.send_and_wait(messages)))
    return frame_result.target_transform, next(
        (detection.box for detection in frame_result.detections_3d if detection.label == "bed"), None
    )


@pytest.mark.parametrize("modality", ["rgb", "dhs", "cppm"])
def test_target_frame_transform_is_read_at_image_stamp(pipeline, bedroom_view, modality):
    harness, camera = StreamHarness(pipeline, target_frame="/odom", modality=modality), bedroom_view.camera
    for seconds, shift in ((9.0, -2), (11.0, 2), (12.0, 50)):  # at 10 s the camera is where the room has it
        pose = create_tf_message(
            create_header_at(seconds, "odom"), COLOR_FRAME_ID, camera.rotation, np.add(camera.position, (shift, 0, 0))
        )
        harness.receive_messages({InputTopic.TF: pose})
    target_transform, box = locate_bed(harness, create_camera_messages(bedroom_view.frame, 10.0))
    assert (target_transform.frame_id, math.dist(box.center, get_bed_center(bedroom_view)) < 0.35) == ("odom", True)
    assert np.transpose(box.rotation)[2] == pytest.approx((0, 0, 1), abs=1e-3)
    assert harness.stream.assembler.needs_dynamic_transforms(
        SensorConfig.from_settings(pipeline.settings.apply_overrides({"up_source": "depth"}))
    )


def test_replay_waits_for_depth_and_transform_of_each_stamp(pipeline, bedroom_view):
    """Color comes first, depth 20 ms after it, and TF at 5 Hz. The wall recedes, and the robot drives."""
    events, frame = [], downsample_frame(bedroom_view.frame)
    for frame_index in range(13):
        stamp = 1 + frame_index / 30
        farther_frame = Frame(frame.rgb, frame.depth * (1 + frame_index / 20), frame.intrinsics, frame.up)
        messages = list(create_camera_messages(farther_frame, stamp).items())
        messages += [
            (
                InputTopic.TF,
                create_tf_message(
                    create_header_at(stamp, "odom"), COLOR_FRAME_ID, BODY_FROM_OPTICAL[:3, :3], (3 * stamp, 0, 0)
                ),
            )
        ] * (frame_index % 6 == 0)
        events += [
            RecordedEvent(frame_index / 30 + 0.007 * message_index, 0, input_topic, message)
            for message_index, (input_topic, message) in enumerate(messages)
        ]
    harness = StreamHarness(pipeline, modality="rgb", target_frame="odom", up_source="depth")
    steps = postprocess_steps(harness.stream, process_events(harness.stream, events))
    frame_results = [step.frame_result for step in steps if step.frame_result][-8:]
    stamps = np.array([frame_result.result.stamp for frame_result in frame_results])
    assert [frame_result.target_transform.target_from_optical[0, 3] for frame_result in frame_results] == pytest.approx(
        3 * stamps, abs=1e-6
    )
    depths = [
        next(detection for detection in frame_result.result.detections if detection.label == "picture").box_3d.center[2]
        for frame_result in frame_results
    ]
    assert np.ptp(depths / (1 + (stamps - 1) * 1.5)) < 0.06


def test_missing_target_frame_or_depth_gives_only_2d_boxes(pipeline, bedroom_view):
    harness = StreamHarness(pipeline, target_frame="map")
    assert locate_bed(harness, create_camera_messages(bedroom_view.frame, 1.0)) == (None, None)
    assert harness.has_warning(f"no transform from '{COLOR_FRAME_ID}' to 'map'")
    harness = StreamHarness(pipeline, target_frame="")
    assert locate_bed(harness, create_camera_messages(bedroom_view.frame, 1.0, depth=False)) == (None, None)


def test_cloud_in_body_axes_gets_boxes_in_body_axes(pipeline, bedroom_view):
    right, down, forward = np.moveaxis(unproject_frame(bedroom_view.frame), -1, 0)
    messages = {
        InputTopic.POINTS: create_cloud_message(
            np.stack([forward, -right, -down], -1), bedroom_view.frame.rgb, frame_id="link"
        )
    }
    target_transform, box = locate_bed(StreamHarness(pipeline), messages)
    x, y, z = (get_bed_center(bedroom_view) - bedroom_view.camera.position) @ bedroom_view.camera.rotation
    assert (target_transform.frame_id, math.dist(box.center, (z, -x, -y)) < 0.35) == ("link", True)


def test_python_interface_gives_3d_boxes_in_any_modality_unless_disabled(pipeline, bedroom_view):
    for modality in ("rgb", "dhs"):
        pipeline.configure(modality=modality)
        detections = pipeline(
            Frame(bedroom_view.frame.rgb, bedroom_view.frame.depth, bedroom_view.frame.intrinsics)
        ).detections
        assert len(detections) >= 3
        assert all(detection.box_3d for detection in detections)
    pipeline.configure(boxes_3d=False, tracking=False)
    assert {tuple(detection) for detection in pipeline(bedroom_view.frame).to_json()["detections"]} == {
        ("label", "score", "box")
    }
