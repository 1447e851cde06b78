"""Rendering a sample from a lower camera."""

import dataclasses

import numpy as np
import pytest

from test_support.detections import compute_iou, get_ground_truth_box
from test_support.training import render_bedroom_sample
from yonod_ros.core.frame import Frame
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_camera, create_bedroom_items
from yonod_ros.data.simulation.raycast import render_scene
from yonod_ros.training.augmentation.sample import estimate_camera_height
from yonod_ros.training.augmentation.view_synthesis import synthesize_view_at_height


def test_synthesize_view_at_height_matches_rendering_from_that_height():
    sample = render_bedroom_sample()
    source = create_bedroom_camera(20, sample.frame.size)
    assert estimate_camera_height(sample.frame) == pytest.approx(source.position[2], abs=0.02)
    actual = synthesize_view_at_height(sample, 0.3)

    position, pitch_sine = np.array([*source.position[:2], 0.3]), actual.frame.up[2]
    horizontal_axis = source.rotation[:2, 2] / np.linalg.norm(source.rotation[:2, 2])
    look_at = position + np.append(horizontal_axis * np.sqrt(1 - pitch_sine**2), pitch_sine)
    camera = dataclasses.replace(source, position=tuple(position), target=tuple(look_at))
    expected = render_scene(create_bedroom_items(), camera, LIGHT_POSITION)
    valid_mask = actual.frame.depth > 0
    assert valid_mask.mean() > 0.7
    assert np.median(np.abs(actual.frame.depth - expected.frame.depth)[valid_mask]) < 0.02
    assert compute_iou(get_ground_truth_box(actual, "bed"), get_ground_truth_box(expected, "bed")) > 0.8


def test_synthesize_view_at_height_returns_none_without_floor_or_depth():
    sample = render_bedroom_sample()
    wall_frame = Frame(None, np.full_like(sample.frame.depth, 2), sample.frame.intrinsics)
    for frame in (wall_frame, Frame(sample.frame.rgb)):
        assert synthesize_view_at_height(dataclasses.replace(sample, frame=frame), 0.3) is None
