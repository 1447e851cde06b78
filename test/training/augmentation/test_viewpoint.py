"""Warping a sample to another camera."""

import dataclasses

import numpy as np
import pytest

from test_support.detections import compute_iou, get_ground_truth_box
from test_support.frames import unproject_frame
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_camera, create_bedroom_items
from yonod_ros.data.simulation.raycast import render_scene
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.augmentation.viewpoint import randomize_viewpoint, warp_to_camera


@pytest.fixture
def sample(bedroom_view):
    return AugmentationSample(bedroom_view.frame, bedroom_view.boxes, bedroom_view.labels)


def test_warp_to_camera_matches_rendering_from_rotated_and_zoomed_camera(sample):
    source = create_bedroom_camera(20)
    look_at = tuple(np.add(source.target, (0.2, 0, -0.2)))
    camera = dataclasses.replace(source, target=look_at, size=(320, 240), field_of_view_deg=48)
    actual = warp_to_camera(sample, camera.intrinsics, camera.size, camera.rotation.T @ source.rotation)
    expected = render_scene(create_bedroom_items(), camera, LIGHT_POSITION)
    assert actual.frame.up == pytest.approx(expected.frame.up)
    assert np.median(np.abs(actual.frame.depth - expected.frame.depth)) < 1e-3
    assert compute_iou(get_ground_truth_box(actual, "bed"), get_ground_truth_box(expected, "bed")) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_randomize_viewpoint_keeps_floor_perpendicular_to_up(sample, seed):
    frame = randomize_viewpoint(sample, (384, 288), np.random.default_rng(seed)).frame
    heights_m = unproject_frame(frame) @ frame.up
    assert (np.abs(heights_m - np.nanmin(heights_m)) < 0.01).mean() > 0.05
