import numpy as np
import pytest
import torch

from yonod_ros.encoding.arrays import convert_to_numpy
from yonod_ros.encoding.depth_filters import compute_local_means, fill_holes, resize_depth

pytestmark = pytest.mark.parametrize("create_array", [np.array, torch.tensor])


def test_fill_holes_fills_small_hole_but_not_center_of_large_hole(create_array):
    depth = np.tile(np.linspace(2, 3, 128, dtype=np.float32), (1, 96, 1))
    depth_with_holes = depth.copy()
    depth_with_holes[:, 10:14, 20:24] = depth_with_holes[:, 30:90, 60:120] = 0
    filled = convert_to_numpy(fill_holes(create_array(depth_with_holes), 3))
    assert np.array_equal(filled[depth_with_holes > 0], depth_with_holes[depth_with_holes > 0])
    assert np.allclose(filled[:, 10:14, 20:24], depth[:, 10:14, 20:24], atol=0.03)
    assert filled[0, 60, 90] == 0


def test_resize_depth_ignores_invalid_pixels(create_array):
    depth = np.float32(3) * (np.random.default_rng(0).random((1, 48, 64)) > 0.5)
    resized = convert_to_numpy(resize_depth(create_array(depth), (37, 29)))
    assert (resized > 0).mean() > 0.5
    assert np.allclose(resized[resized > 0], 3)


@pytest.mark.parametrize("shape", [(288, 384), (216, 384), (197, 211)])
def test_local_means_preserve_linear_gradient_at_any_size(create_array, shape):
    rows, columns = np.indices(shape, np.float32)
    slope = create_array(1 + (rows + columns)[None] / 100)
    means = compute_local_means(slope, slope / slope, 2)
    assert means
    for mean in means:
        assert abs(mean - slope)[0, 48:-48, 48:-48].max() < 1e-4
