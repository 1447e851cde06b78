"""3D boxes on a real frame."""

import numpy as np

from test_support.ground_truth_3d import compute_center_errors, load_sunrgbd_case


def test_centers_are_accurate_on_sunrgbd(data_directory):
    errors = compute_center_errors([load_sunrgbd_case(data_directory)])
    assert (len(errors), np.median(errors) < 0.4) == (6, True)
