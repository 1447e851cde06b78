"""Estimation of the up vector from depth. `make harness-gravity` measures its accuracy."""

import numpy as np

from test_support.frames import compute_angle_degrees
from yonod_ros import Frame
from yonod_ros.data.simulation.random_rooms import render_random_view
from yonod_ros.sensors.gravity_estimation import GravityEstimator


def test_estimate_is_accurate_in_simulated_rooms():
    frames = [render_random_view(np.random.default_rng(seed), (320, 240)).frame for seed in range(12)]
    assert max(compute_angle_degrees(GravityEstimator().estimate_up(frame), frame.up) for frame in frames) < 1


def test_estimate_is_held_through_frame_without_surfaces(bedroom_view):
    estimator, blank = GravityEstimator(), np.zeros((480, 640))
    assert estimator.estimate_up(Frame(None, blank, bedroom_view.frame.intrinsics, stamp=1.0)) == (0, -1, 0)
    estimator.estimate_up(Frame(None, bedroom_view.frame.depth, bedroom_view.frame.intrinsics, stamp=1.1))
    assert (
        compute_angle_degrees(
            estimator.estimate_up(Frame(None, blank, bedroom_view.frame.intrinsics, stamp=1.2)), bedroom_view.frame.up
        )
        < 1
    )
