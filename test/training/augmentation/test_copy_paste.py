"""Pasting objects between samples."""

import dataclasses

import numpy as np
import pytest

from test_support.detections import get_ground_truth_box
from test_support.frames import unproject_frame
from test_support.training import render_bedroom_sample, render_with_instance_mask
from yonod_ros.core.frame import Frame
from yonod_ros.data.simulation.bedroom import create_bedroom_camera
from yonod_ros.data.simulation.raycast import SceneItem, Solid
from yonod_ros.training.augmentation.copy_paste import paste_objects
from yonod_ros.training.augmentation.sample import estimate_camera_height


def test_paste_objects_places_untruncated_object_on_floor_with_occlusion():
    target_sample = render_bedroom_sample()
    target_height_m = estimate_camera_height(target_sample.frame)
    camera = dataclasses.replace(create_bedroom_camera(20, (320, 240)), position=(0, 0, 1.2), target=(0, 1.4, 0.3))
    items = [
        SceneItem(None, [Solid((0, 0, -0.5), (20, 20, 1), (0.4, 0.4, 0.4))]),  # the floor
        SceneItem("crate", [Solid((0, 1.6, 0.3), (0.3, 0.3, 0.6), (1, 0, 0))]),
        SceneItem("truncated", [Solid((0.9, 1.2, 0.3), (0.6, 0.3, 0.6), (0.5, 0.5, 0.5))]),
    ]
    source_sample, paste_count = render_with_instance_mask(items, camera), 0
    for seed in range(8):
        merged = paste_objects(target_sample, source_sample, np.random.default_rng(seed))
        assert not get_ground_truth_box(merged, "truncated").any()
        assert (merged.frame.depth <= target_sample.frame.depth).all()
        crate_mask = merged.instance_mask == merged.labels.index("crate") + 1
        if crate_mask.any():
            paste_count += 1
            rows, columns = np.nonzero(crate_mask)
            expected_box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert get_ground_truth_box(merged, "crate").tolist() == expected_box
            assert np.median(merged.frame.rgb[crate_mask][:, 1]) < 10
            top_m = np.quantile(unproject_frame(merged.frame)[crate_mask] @ merged.frame.up, 0.95) + target_height_m
            assert top_m == pytest.approx(0.6 * target_height_m / 1.2, abs=0.03)
    assert paste_count >= 4


def test_paste_objects_returns_target_if_either_sample_lacks_depth():
    rgbd_sample = render_bedroom_sample()
    rgb_sample = dataclasses.replace(rgbd_sample, frame=Frame(rgbd_sample.frame.rgb))
    assert paste_objects(rgb_sample, rgbd_sample, np.random.default_rng(0)) is rgb_sample
    assert paste_objects(rgbd_sample, rgb_sample, np.random.default_rng(0)) is rgbd_sample
