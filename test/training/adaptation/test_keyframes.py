"""Storing a recording's frames."""

import itertools

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, compute_ray_grid
from yonod_ros.core.image_files import read_depth, read_rgb
from yonod_ros.training.adaptation.keyframes import store_keyframes


def test_store_keyframes_subsamples_long_recording_evenly(tmp_path):
    frame = Frame(np.zeros((24, 32, 3), np.uint8), np.ones((24, 32)), (30, 30, 16, 12))
    frame_indices = [record.id for record in store_keyframes(itertools.repeat(frame, 150), 12, tmp_path)]
    assert len(frame_indices) == len(list(tmp_path.glob("rgb/*"))) == len(list(tmp_path.glob("depth/*"))) == 12
    assert max(np.diff([*frame_indices, 150])) <= 2 * 150 / 12


def test_store_keyframes_downscales_and_rectifies_large_distorted_frame(tmp_path):
    intrinsics, distortion = Intrinsics(700, 700, 640, 360), DistortionModel((-0.1, 0.01, 0, 0, 0))
    ray_x, _ = compute_ray_grid(intrinsics, (1280, 720), distortion)
    rgb = np.broadcast_to((128 + 100 * ray_x).astype(np.uint8)[..., None], (720, 1280, 3))
    [record] = store_keyframes([Frame(rgb, 1 / (0.4 + 0.2 * ray_x), intrinsics, distortion=distortion)], 12, tmp_path)
    pinhole_ray_x, _ = compute_ray_grid(record.intrinsics, (960, 540))
    assert np.abs(read_depth(record.depth) / 1000 - 1 / (0.4 + 0.2 * pinhole_ray_x)).max() < 0.02
    assert np.abs(read_rgb(record.rgb)[..., 0] - (128 + 100 * pinhole_ray_x)).max() < 3
