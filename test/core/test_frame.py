import dataclasses

import numpy as np
import pytest

from yonod_ros import Frame, InputError

INTRINSICS = (10, 10, 1, 1)


def test_frame_converts_rotated_millimeter_array_to_meters():
    depth = np.rot90(np.array([[1000, 0, 65535], [2000, 3000, 500]], np.uint16))
    assert Frame(depth=depth, intrinsics=INTRINSICS).depth == pytest.approx(np.array([[0, 0.5], [0, 3], [1, 2]]))


def test_frame_is_immutable_and_replace_up_shares_images():
    frame = Frame(depth=np.ones((3, 3)), intrinsics=INTRINSICS)
    with pytest.raises(dataclasses.FrozenInstanceError):
        frame.up = (0.0, -1.0, 0.0)
    copy = frame.replace_up((0.0, -1.0, 0.0))
    assert (frame.up, copy.up) == (None, (0.0, -1.0, 0.0))
    assert copy.depth is frame.depth


@pytest.mark.parametrize("dtype", [np.uint16, np.float32, np.float64])
def test_frame_accepts_rotated_array_views(dtype):
    depth = np.arange(1, 13, dtype=dtype).reshape(3, 4)
    expected = np.rot90(Frame(depth=depth, intrinsics=(4, 4, 1, 1)).depth)
    assert np.array_equal(Frame(depth=np.rot90(depth), intrinsics=(4, 4, 1, 1)).depth, expected)


@pytest.mark.parametrize("stamp", [float("nan"), float("inf")])
def test_frame_rejects_stamp_that_is_not_finite(stamp):
    with pytest.raises(InputError, match="stamp must be a finite"):
        Frame(np.zeros((2, 2, 3), np.uint8), stamp=stamp)
