import numpy as np
import pytest
import scipy.io
import torch

from test_support.encoding import encode_as_paper
from test_support.real_data import read_sunrgbd_calibration, read_sunrgbd_depth
from yonod_ros import Frame
from yonod_ros.core.geometry.camera import compute_ray_grid
from yonod_ros.core.image_files import read_rgb
from yonod_ros.encoding.mixing import chessboard_mask, mix_images


@pytest.mark.parametrize("patch", [1, 15])
def test_chessboard_mix_equals_authors_image_exactly(data_directory, patch):
    names = ("rgb", "dhs", f"cppm_{patch}")
    rgb, depth, expected = (
        torch.from_numpy(read_rgb(data_directory / f"paper_006223/{name}.png")).permute(2, 0, 1) for name in names
    )
    assert torch.equal(mix_images(rgb, depth, torch.from_numpy(chessboard_mask(*rgb.shape[1:], patch))), expected)


def test_dhs_height_matches_authors_image_given_their_range(data_directory):
    expected_values = read_rgb(data_directory / "paper_006223/dhs.png").astype(int)
    _, camera, up = read_sunrgbd_calibration(data_directory / "paper_006223/calib.txt")
    ray_x, ray_y = compute_ray_grid(camera, (730, 530))
    valid_mask = expected_values[..., 0] < 255
    actual = encode_as_paper(
        Frame(None, valid_mask * expected_values[..., 0] / 255 * 8 / np.sqrt(ray_x**2 + ray_y**2 + 1), camera, up)
    )
    assert np.array_equal(actual[..., 0], expected_values[..., 0])
    error = (actual - expected_values)[valid_mask, 1]
    assert np.abs(error).max() <= 1
    assert abs(error.mean()) < 0.02


def test_dhs_matches_point_cloud_of_sunrgbd_frame(data_directory):
    directory = data_directory / "sunrgbd/sunrgbd_trainval"
    tilt, camera, up = read_sunrgbd_calibration(directory / "calib/000001.txt")
    frame = Frame(None, np.minimum(read_sunrgbd_depth(directory / "depth_raw/000001.png"), 8000), camera, up)
    expected_values = scipy.io.loadmat(directory / "depth/000001.mat")["instance"][:, :3]
    valid = frame.depth.T > 0  # MATLAB lists pixels column by column
    ray_x, ray_y = compute_ray_grid(camera, frame.size)
    actual = np.stack([(frame.depth * ray).T[valid] for ray in (ray_x, 1, -ray_y)], 1) @ tilt.T
    assert np.abs(actual - expected_values).max() < 1e-4
    expected = np.clip([np.linalg.norm(expected_values, axis=1) / 8, (expected_values[:, 2] + 2) / 4], 0, 1).T * 255
    assert np.abs(encode_as_paper(frame).transpose(1, 0, 2)[valid, :2] - expected).max() < 0.51
