"""The TF buffer."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from test_support.messages import create_header_at
from yonod_ros import InputError
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.sensors.transform_buffer import TransformBuffer


def test_lookup_composes_branches_despite_loops_and_invalid_transforms():
    buffer, quarter_turn = TransformBuffer(), Rotation.from_euler("z", 90, degrees=True).as_matrix()
    for parent, child, rotation, translation in (
        ("root", "a", quarter_turn, (1, 0, 0)),
        ("root", "b", np.eye(3), (0, 2, 0)),
        ("b", "root", np.eye(3), (0, -2, 0)),
    ):
        buffer.add_message(create_tf_message(create_header_at(0, parent), child, rotation, translation), is_static=True)
    assert buffer.lookup_transform("b", "a", 5.0) @ (1, 0, 0, 1) == pytest.approx((1, -1, 0, 1))
    assert buffer.lookup_transform("a", "elsewhere", 5.0) is None
    with pytest.raises(InputError, match="not finite"):
        buffer.add_message(
            create_tf_message(create_header_at(0, "root"), "a", quarter_turn, (np.nan, 0, 0)), is_static=True
        )
    assert np.isfinite(buffer.lookup_transform("b", "a", 5.0)).all()


def test_time_jump_discards_earlier_poses():
    buffer = TransformBuffer()
    for seconds, x in ((1, 0), (9, 80), (0.5, 5), (1.5, 7)):
        buffer.add_message(
            create_tf_message(create_header_at(seconds, "odom"), "base", np.eye(3), (x, 0, 0)), is_static=False
        )
    assert buffer.lookup_transform("odom", "base", 1.0)[0, 3] == pytest.approx(6)


def test_lookup_uses_source_stamp_for_moving_source():
    buffer = TransformBuffer()
    for seconds in (1.0, 2.0):
        buffer.add_message(
            create_tf_message(create_header_at(seconds, "map"), "robot", np.eye(3), (seconds, 0, 0)), is_static=False
        )
        buffer.add_message(
            create_tf_message(create_header_at(seconds, "map"), "peer", np.eye(3), (0, 10 * seconds, 0)),
            is_static=False,
        )
    assert buffer.lookup_transform("robot", "peer", 2.0, 1.5)[:3, 3] == pytest.approx((-2, 15, 0))
