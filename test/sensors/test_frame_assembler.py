"""Calibration, registration and point clouds, on the exact geometry of the simulated bedroom."""

import dataclasses

import cv2
import numpy as np
import pytest

from test_support.detections import contains_detection, get_ground_truth_box
from test_support.frames import convert_to_millimeters, dim_image, downsample_frame, unproject_frame
from test_support.messages import (
    COLOR_FRAME_ID,
    create_camera_messages,
    create_cloud_message,
    create_header_at,
    create_image_message,
    create_info_message,
)
from test_support.stream_harness import StreamHarness
from yonod_ros import Frame
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, compute_ray_grid
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_camera, create_bedroom_items
from yonod_ros.data.simulation.raycast import render_scene
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.sensors.camera_model import CameraModel
from yonod_ros.sensors.registration import register_depth

INTRINSICS, SIZE = Intrinsics(500, 510, 320, 240), (640, 480)
PLUMB_BOB = (-0.25, 0.08, 0.002, -0.001, 0.0)
DISTORTION_MODELS = [
    DistortionModel(PLUMB_BOB),
    DistortionModel((0.5, -2.6, 0.001, 0.0, 1.5, 0.4, -2.5, 1.4)),
    DistortionModel((0.05, -0.02, 0.01, 0.0), is_fisheye=True),
]


def render_native_depth(size=(424, 240), field_of_view=87):
    """Return the frame of a wider depth camera, 5 cm from the color camera and rotated, and its extrinsics."""
    color_camera = create_bedroom_camera(20)
    position = np.add(color_camera.position, color_camera.rotation @ (0.05, 0, 0))
    camera = dataclasses.replace(
        color_camera,
        position=tuple(position),
        target=tuple(np.add(color_camera.target, 0.08)),
        size=size,
        field_of_view_deg=field_of_view,
    )
    extrinsics = create_tf_message(
        create_header_at(0), "depth_optical", color_camera.rotation.T @ camera.rotation, (0.05, 0, 0)
    )
    return render_scene(create_bedroom_items(), camera, LIGHT_POSITION).frame, extrinsics


def create_native_depth_messages(frame, seconds):
    return {
        InputTopic.DEPTH_INFO: create_info_message(frame.intrinsics, frame.size, "depth_optical"),
        InputTopic.DEPTH: create_image_message(convert_to_millimeters(frame.depth), seconds, "depth_optical"),
    }


def compute_depth_error(depth, ground_truth):
    """Return the fraction of holes in `depth`, and its median error in meters."""
    ground_truth = cv2.resize(ground_truth, depth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    return (depth == 0).mean(), np.median(np.abs(depth - ground_truth)[depth > 0])


@pytest.mark.parametrize("k", [0.0, np.nan])
def test_invalid_camera_info_leaves_rgb_running_and_names_topic(pipeline, bedroom_view, k):
    invalid_info = create_info_message(INTRINSICS, SIZE, k=np.full(9, k), p=np.full(12, k))
    messages = create_camera_messages(bedroom_view.frame, 1) | {
        InputTopic.RGB_INFO: invalid_info,
        InputTopic.DEPTH_INFO: invalid_info,
    }
    harness = StreamHarness(pipeline)
    assert harness.send_and_wait(messages).result.modality == "rgb"
    assert harness.has_warning("/depth/camera_info: neither K nor P")
    assert (
        StreamHarness(pipeline, depth_intrinsics=bedroom_view.frame.intrinsics).send_and_wait(messages).result.modality
        == "cppm"
    )


@pytest.mark.parametrize("missing", [InputTopic.RGB_INFO, InputTopic.DEPTH_INFO])
def test_aligned_images_need_only_one_camera_info(pipeline, bedroom_view, missing):
    messages = create_camera_messages(bedroom_view.frame, 1)
    del messages[missing]
    assert StreamHarness(pipeline).send_and_wait(messages).result.modality == "cppm"


def test_off_center_principal_point_adds_warning(pipeline, bedroom_view):
    harness = StreamHarness(pipeline, depth_intrinsics=(260, 260, 80, 60))
    assert harness.send_and_wait({InputTopic.DEPTH: create_image_message(bedroom_view.frame.depth)})
    assert harness.has_warning("far from the center")


def test_resized_image_is_dropped_until_calibration_matches(pipeline, bedroom_view):
    harness, half_frame = StreamHarness(pipeline), downsample_frame(bedroom_view.frame)
    assert harness.send_and_wait(
        create_camera_messages(bedroom_view.frame, 1, rgb=False)
    ).captured_frame.frame.size == (640, 480)
    assert harness.send_messages({InputTopic.DEPTH: create_image_message(half_frame.depth, 1.03)}) is None
    assert harness.has_warning("but the image is 320x240")
    frame_result = harness.send_messages(create_camera_messages(half_frame, 1.07, rgb=False))
    assert contains_detection(frame_result.result.detections, "bed", get_ground_truth_box(bedroom_view, "bed") / 2)


@pytest.mark.parametrize(("size", "field_of_view"), [((424, 240), 87), ((320, 240), 70), ((1280, 720), 87)])
def test_native_depth_is_registered_without_holes_after_color_stops(pipeline, bedroom_view, size, field_of_view):
    native_frame, extrinsics = render_native_depth(size, field_of_view)
    harness = StreamHarness(pipeline)
    harness.send_messages({InputTopic.TF_STATIC: extrinsics})
    frame_results = [
        harness.send_messages(
            create_camera_messages(bedroom_view.frame, 1, depth=False) | create_native_depth_messages(native_frame, 1)
        )
    ]
    frame_results += [
        harness.send_messages(create_native_depth_messages(native_frame, 1 + frame_index / 30))
        for frame_index in range(1, 10)
    ]
    for frame_result, modality in ((frame_results[0], "cppm"), (frame_results[-1], "dhs")):
        assert (
            frame_result.result.modality,
            frame_result.captured_frame.frame_id,
            frame_result.captured_frame.frame.size,
        ) == (modality, COLOR_FRAME_ID, SIZE)
        hole_fraction, error = compute_depth_error(frame_result.captured_frame.frame.depth, bedroom_view.frame.depth)
        assert hole_fraction < 0.005  # only what the color camera sees behind an edge
        assert error < 0.005
        assert contains_detection(frame_result.result.detections, "bed", get_ground_truth_box(bedroom_view, "bed"))


def test_aligned_depth_ignores_camera_info_of_native_depth(pipeline, bedroom_view):
    native_info = create_info_message(INTRINSICS._replace(fx=380, fy=380), SIZE, "depth_optical")
    frame_result = StreamHarness(pipeline).send_and_wait(
        create_camera_messages(bedroom_view.frame, 1) | {InputTopic.DEPTH_INFO: native_info}
    )
    assert frame_result.captured_frame.frame.depth == pytest.approx(bedroom_view.frame.depth, abs=6e-4)


def test_extrinsics_on_slow_tf_stay_valid_between_messages(pipeline, bedroom_view):
    native_frame, extrinsics = render_native_depth()
    extrinsics.transforms[0].header = create_header_at(1)
    harness = StreamHarness(pipeline)
    harness.send_messages(
        {InputTopic.TF: extrinsics}
        | create_camera_messages(bedroom_view.frame, 1, depth=False)
        | create_native_depth_messages(native_frame, 1)
    )
    assert (
        harness.send_messages(
            create_camera_messages(bedroom_view.frame, 1.9, depth=False)
            | create_native_depth_messages(native_frame, 1.9)
        ).result.modality
        == "cppm"
    )


def test_depth_without_color_keeps_its_pixel_grid(pipeline):
    native_frame, extrinsics = render_native_depth()
    frame_result = StreamHarness(pipeline).send_and_wait(
        {InputTopic.TF_STATIC: extrinsics} | create_native_depth_messages(native_frame, 1)
    )
    assert (
        frame_result.result.modality,
        frame_result.captured_frame.frame_id,
        frame_result.captured_frame.frame.size,
    ) == (
        "dhs",
        "depth_optical",
        (424, 240),
    )
    assert "bed" in {detection.label for detection in frame_result.result.detections}


def test_missing_extrinsics_prevent_mixing_but_not_dhs(pipeline, bedroom_view):
    native_frame, _ = render_native_depth()
    harness = StreamHarness(pipeline)
    day = harness.send_and_wait(
        create_camera_messages(bedroom_view.frame, 1, depth=False) | create_native_depth_messages(native_frame, 1)
    )
    assert (day.result.modality, day.result.reason) == ("rgb", "unaligned")
    assert harness.has_warning("TF has no transform from 'depth_optical' to 'color_optical'")
    night = harness.send_messages(
        {InputTopic.RGB: create_image_message(dim_image(bedroom_view.frame.rgb), 1.15)}
        | create_native_depth_messages(native_frame, 1.15)
    )
    assert (night.result.modality, night.captured_frame.frame_id) == ("dhs", "depth_optical")


def test_depth_in_color_frame_is_registered_if_intrinsics_differ(pipeline, bedroom_view):
    wide_frame = render_scene(
        create_bedroom_items(), dataclasses.replace(create_bedroom_camera(20), field_of_view_deg=80), LIGHT_POSITION
    ).frame
    frame_result = StreamHarness(pipeline).send_and_wait(
        create_camera_messages(bedroom_view.frame, 1, depth=False) | create_camera_messages(wide_frame, 1, rgb=False)
    )
    assert compute_depth_error(frame_result.captured_frame.frame.depth, bedroom_view.frame.depth) < (1e-9, 0.005)


@pytest.mark.parametrize("distortion", DISTORTION_MODELS)
def test_register_depth_matches_opencv_distortion_in_both_directions(distortion):
    def render_slanted_plane(camera_model):
        ray_x, ray_y = compute_ray_grid(camera_model.intrinsics, camera_model.size, camera_model.distortion)
        return (2 / (1 - 0.4 * ray_x - 0.3 * ray_y)).astype(np.float32)  # a slanted plane

    distorted = CameraModel("", SIZE, INTRINSICS, distortion)
    pinhole = CameraModel("", SIZE, INTRINSICS._replace(fx=330, fy=330))
    corner = np.array([[[*(rays[20, 30] for rays in compute_ray_grid(INTRINSICS, SIZE, distortion)), 1.0]]], float)
    project = cv2.fisheye.projectPoints if distortion.is_fisheye else cv2.projectPoints
    assert project(corner, np.zeros(3), np.zeros(3), INTRINSICS.to_matrix(), np.array(distortion.coefficients))[
        0
    ].ravel() == pytest.approx((30, 20), abs=0.5)
    for source_camera, target_camera in ((distorted, pinhole), (pinhole, distorted)):
        hole_fraction, error = compute_depth_error(
            register_depth(render_slanted_plane(source_camera), source_camera, target_camera, np.eye(4)),
            render_slanted_plane(target_camera),
        )
        assert error < 0.003
        assert target_camera is pinhole or hole_fraction == 0


def test_organized_cloud_supplies_color_unless_rgb_is_disabled(pipeline, bedroom_view):
    messages = {InputTopic.POINTS: create_cloud_message(unproject_frame(bedroom_view.frame), bedroom_view.frame.rgb)}
    frame_result = StreamHarness(pipeline).send_and_wait(messages)
    assert frame_result.result.modality == "cppm"
    assert contains_detection(frame_result.result.detections, "bed", get_ground_truth_box(bedroom_view, "bed"))

    messages[InputTopic.POINTS].fields[-1].offset = 9999  # reading the color would now fail the message
    harness = StreamHarness(pipeline, rgb_enabled=False)
    frame_result = harness.send_and_wait(messages)
    assert (frame_result.result.modality, frame_result.captured_frame.frame.rgb, harness.warnings) == ("dhs", None, [])


@pytest.mark.parametrize("kept_fraction", [1.0, 0.1])
def test_unorganized_cloud_is_projected_through_camera_info(pipeline, bedroom_view, kept_fraction):
    camera = create_bedroom_camera(20)
    world = (
        np.random.default_rng(0).permutation(unproject_frame(bedroom_view.frame).reshape(-1, 3)) @ camera.rotation.T
        + camera.position
    )
    messages = {InputTopic.POINTS: create_cloud_message(world[None, : int(kept_fraction * len(world))], frame_id="map")}
    harness = StreamHarness(pipeline)
    assert harness.send_and_wait(messages) is None
    assert harness.has_warning("needs a CameraInfo on /depth/camera_info")
    pose = create_tf_message(create_header_at(0, "map"), COLOR_FRAME_ID, camera.rotation, camera.position)
    frame_result = harness.send_and_wait(
        {InputTopic.TF_STATIC: pose, InputTopic.DEPTH_INFO: create_info_message(camera.intrinsics, SIZE)} | messages
    )
    hole_fraction, error = compute_depth_error(frame_result.captured_frame.frame.depth, bedroom_view.frame.depth)
    assert (frame_result.captured_frame.frame_id, hole_fraction < 0.002, error < 0.015) == (COLOR_FRAME_ID, True, True)
    assert contains_detection(frame_result.result.detections, "bed", get_ground_truth_box(bedroom_view, "bed"))


def test_rectified_depth_is_registered_to_distorted_color_with_same_intrinsics(pipeline, bedroom_view):
    frame = downsample_frame(bedroom_view.frame)
    distortion = DistortionModel((-0.25, 0.06, 0.0, 0.0, 0.0))
    ray_x, _ = compute_ray_grid(frame.intrinsics, frame.size)
    messages = create_camera_messages(Frame(frame.rgb, np.tile(2 + ray_x, (240, 1)), frame.intrinsics), 1.0)
    messages[InputTopic.RGB_INFO] = create_info_message(
        frame.intrinsics, frame.size, d=np.array(distortion.coefficients)
    )
    registered = StreamHarness(pipeline, modality="cppm").send_and_wait(messages).captured_frame.frame
    is_valid = registered.depth > 0
    assert registered.distortion == distortion
    assert is_valid.mean() > 0.7
    expected = 2 + cv2.resize(compute_ray_grid(frame.intrinsics, frame.size, distortion)[0], is_valid.shape[::-1])
    assert np.percentile(np.abs(registered.depth - expected)[is_valid], 99) < 0.012
