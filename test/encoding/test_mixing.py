import numpy as np
import pytest

from yonod_ros.encoding.mixing import chessboard_mask, flood_fill_mask, random_patch_mask


@pytest.mark.parametrize("patch", [1, 3, 7, 100])
def test_patch_masks_are_constant_within_patch_at_any_size(patch):
    rows, columns = np.indices((50, 61)) // patch
    assert np.array_equal(chessboard_mask(50, 61, patch), (rows + columns) % 2 == 0)
    random_mask = random_patch_mask(50, 61, patch, np.random.default_rng(0))
    assert np.array_equal(random_mask, random_mask[rows * patch, columns * patch])
    assert patch == 100 or 0.3 < random_mask.mean() < 0.7


@pytest.mark.parametrize("diagonal", [False, True])
def test_flood_fill_regions_grow_with_connection_probability(diagonal):
    def create_mask(rgb, depth, seed=0):
        return flood_fill_mask(40, 50, rgb, depth, np.random.default_rng(seed), diagonal)

    assert {create_mask(1, 1, seed).mean() for seed in range(8)} == {0, 1}
    assert create_mask(0.6, 0.1).mean() > 0.7 > 0.3 > create_mask(0.1, 0.6).mean()
    assert np.array_equal(create_mask(0.3, 0.4), create_mask(0.3, 0.4))
    assert not np.array_equal(create_mask(0.3, 0.4), create_mask(0.3, 0.4, seed=1))


def test_flood_fill_equals_chessboard_at_zero_connection_probability():
    mask = flood_fill_mask(9, 11, 0, 0, np.random.default_rng(0))
    assert np.array_equal(mask == mask[0, 0], chessboard_mask(9, 11))
