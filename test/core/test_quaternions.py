"""Quaternions and assignment, against SciPy."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from yonod_ros.core.geometry.assignment import assign_pairs
from yonod_ros.core.geometry.quaternions import convert_to_matrix, convert_to_quaternion


def test_conversions_match_scipy():
    for quaternion in (*np.random.default_rng(0).standard_normal((200, 4)), *np.eye(4)):
        rotation = Rotation.from_quat(quaternion)
        assert convert_to_matrix(quaternion) == pytest.approx(rotation.as_matrix(), abs=1e-12)
        assert abs(rotation.as_quat() @ convert_to_quaternion(rotation.as_matrix())) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("quaternion", [(0, 0, 0, 0), (np.nan, 0, 0, 1), (np.inf, 0, 0, 1)])
def test_quaternion_without_finite_norm_is_refused(quaternion):
    with pytest.raises(ValueError, match="not a rotation"):
        convert_to_matrix(quaternion)


def test_assignment_has_optimal_sum_and_only_positive_pairs():
    rng = np.random.default_rng(0)
    for shape in rng.integers(0, 8, (200, 2)):
        gains = rng.standard_normal(shape).clip(0)
        rows, columns = assign_pairs(gains)
        assert gains[rows, columns].sum() == pytest.approx(gains[linear_sum_assignment(gains, maximize=True)].sum())
        assert len(set(rows)) == len(set(columns)) == np.count_nonzero(gains[rows, columns]) == len(rows)
