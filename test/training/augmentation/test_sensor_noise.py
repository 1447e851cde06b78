"""Simulated sensor errors."""

import numpy as np

from yonod_ros.training.augmentation.sensor_noise import add_depth_noise


def test_add_depth_noise_adds_holes_and_millimeters_of_noise(bedroom_view):
    frame = bedroom_view.frame
    depths = [add_depth_noise(frame.depth, frame.rgb, np.random.default_rng(seed)) for seed in range(8)]
    assert 0.1 < np.mean([(depth == 0).mean() for depth in depths]) < 0.5
    assert 0.002 < np.mean([np.abs(depth - frame.depth)[depth > 0].mean() for depth in depths]) < 0.05
