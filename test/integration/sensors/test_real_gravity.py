"""Estimation of the up vector on real sequences. `make bench-gravity` measures its accuracy."""

import numpy as np

from test_support.sequences import compute_gravity_errors, load_kitchen_sequence, load_tum_sequence

MAX_MEDIAN_ERROR_DEG = 4.5  # 1.5 times the measured error; an estimator that has failed gives over 10


def test_estimate_is_accurate_in_real_kitchen(data_directory):
    frames, _ = load_kitchen_sequence(data_directory / "7scenes_kitchen")
    assert np.median(compute_gravity_errors(frames)) < MAX_MEDIAN_ERROR_DEG


def test_estimate_follows_real_fast_rotation(data_directory):
    frames, _ = load_tum_sequence(data_directory / "tum_fr1_rpy", stamped_by="depth")
    assert np.median(compute_gravity_errors(frames)) < MAX_MEDIAN_ERROR_DEG
