"""Modality selection from images whose color or depth is not informative."""

import itertools

import cv2
import numpy as np
import pytest

from test_support.frames import add_color_noise, downsample_frame
from test_support.messages import create_camera_messages
from test_support.stream_harness import StreamHarness, create_stub_pipeline
from yonod_ros import Frame
from yonod_ros.data.color_faults import apply_color_fault
from yonod_ros.data.simulation.bedroom import render_bedroom_view


@pytest.fixture(scope="module")
def frames():
    """A camera that moves through the bedroom."""
    return [render_bedroom_view(index, (320, 240)).frame for index in range(10, 34, 2)]


def select_modality(rgb, depth, intrinsics=(260, 260, 160, 120)):
    decision = create_stub_pipeline().select_modality(Frame(rgb, depth, intrinsics))
    return decision.modality.value, decision.reason


def list_stream_decisions(colors, frames, as_messages):
    """Return the modality and reason for each of `colors` with the depth of `frames`, at 10 Hz."""
    pipeline = create_stub_pipeline()
    harness, decisions = StreamHarness(pipeline), []
    for index, (rgb, frame) in enumerate(zip(colors, frames, strict=True)):
        frame = Frame(add_color_noise(rgb, index), frame.depth, frame.intrinsics, stamp=1 + index / 10)
        if as_messages:
            harness.send_messages(create_camera_messages(frame, frame.stamp), wait_s=0.1)
        decision = harness.stream.decision if as_messages else pipeline.select_modality(frame)
        decisions.append((decision.modality.value, decision.reason))
    return decisions


def create_wall_depth():
    rng = np.random.default_rng(0)
    return (np.linspace(1.0, 1.02, 320) + rng.normal(0, 0.001, (240, 320))).round(3)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("gain", "noisy colour"),
        ("projector", "noisy colour"),
        ("hot-pixels", "noisy colour"),
        ("backlight", "uneven exposure"),
        ("flashlight", "uneven exposure"),
        ("motion-blur", "blurred colour"),
        ("defocus", "blurred colour"),
        ("flicker", "colour does not match depth"),
        ("torn", "colour does not match depth"),
    ],
)
def test_faulty_color_selects_depth_and_names_cause(bedroom_view, fault, reason):
    frame = bedroom_view.frame
    assert select_modality(apply_color_fault(fault, frame.rgb, 0, 0), frame.depth, frame.intrinsics) == ("dhs", reason)


@pytest.mark.parametrize("brightness", [1, 0.35])
def test_good_color_is_kept(frames, brightness):
    decisions = {select_modality(add_color_noise(frame.rgb * brightness), frame.depth) for frame in frames}
    assert decisions == {("cppm", "day")}


def test_white_wall_keeps_color_and_depth():
    wall = add_color_noise(np.full((240, 320, 3), 200))
    assert select_modality(wall, create_wall_depth()) == ("cppm", "day")
    assert select_modality(wall, None) == ("rgb", "no depth")


def test_covered_camera_has_no_modality():
    finger = add_color_noise(np.full((240, 320, 3), (70, 15, 12)), standard_deviation=4)
    assert select_modality(finger, np.zeros((240, 320), np.uint16)) == ("none", "featureless colour, blank depth")


def test_noise_without_depth_has_no_modality(frames):
    assert select_modality(apply_color_fault("gain", frames[0].rgb, 0, 0), None) == ("none", "noisy colour, no depth")


def test_constant_depth_is_not_used_for_detection_or_3d_boxes(pipeline, bedroom_view):
    frame, depth = downsample_frame(bedroom_view.frame), np.full((240, 320), 1000, np.uint16)
    assert select_modality(frame.rgb // 100, depth) == ("none", "dark, constant depth")
    frame = Frame(frame.rgb, depth, frame.intrinsics)
    result = pipeline(frame)
    assert (result.modality, result.reason) == ("rgb", "constant depth")
    assert {detection.box_3d for detection in result.detections} == {None}
    harness = StreamHarness(pipeline)
    frame_result = harness.send_and_wait(create_camera_messages(frame, 1.0))
    assert harness.stream.create_postprocess_request(frame_result).box_options is None


@pytest.mark.parametrize("as_messages", [False, True])
def test_frozen_color_is_left_until_it_changes(frames, as_messages):
    colors = [frames[0].rgb] * len(frames) + [frame.rgb for frame in frames] * 2
    decisions = list_stream_decisions(colors, frames * 3, as_messages)
    assert decisions[6 : len(frames)] == [("dhs", "frozen colour")] * 6
    assert [modality for modality, _ in itertools.groupby(modality for modality, _ in decisions)] == [
        "cppm",
        "dhs",
        "cppm",
    ]


@pytest.mark.parametrize("as_messages", [False, True])
def test_still_scene_keeps_color(frames, as_messages):
    assert set(list_stream_decisions([frames[0].rgb] * 15, frames[:1] * 15, as_messages)) == {("cppm", "day")}


def test_intermittent_blur_does_not_make_modality_oscillate(frames):
    sharp, blurred = frames[0].rgb, apply_color_fault("defocus", frames[0].rgb, 0, 0)
    decisions = list_stream_decisions(([sharp] * 14 + [blurred] * 8) * 5, frames[:1] * 110, as_messages=False)
    assert [modality for modality, _ in itertools.groupby(modality for modality, _ in decisions)] == ["cppm", "dhs"] * 2


def test_fine_texture_of_large_photograph_is_not_noise(frames):
    texture = np.random.default_rng(0).normal(0, 10, (750, 1000, 1)).repeat(3, 0).repeat(3, 1)
    photograph = (cv2.resize(frames[0].rgb, (3000, 2250)) + texture.astype(np.int16)).clip(0, 255).astype(np.uint8)
    assert select_modality(photograph, None) == ("rgb", "no depth")
