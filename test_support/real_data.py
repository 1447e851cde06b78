"""Readers for the SUN RGB-D files among the real test data, independent of the product's dataset readers."""

import numpy as np

from yonod_ros import Frame
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.image_files import read_depth, read_rgb

KINECT2_INTRINSICS = Intrinsics(529.5, 529.5, 364, 264)


def read_sunrgbd_depth(path):
    """Return uint16 millimeters. The file stores them rotated left by 3 bits."""
    rotated = read_depth(path)
    return (rotated >> 3) | (rotated << 13)


def read_sunrgbd_calibration(path):
    """Return Rtilt, the intrinsics and the up vector. The file is column-major, and counts pixels from 1."""
    tilt, matrix = (row.reshape(3, 3).T for row in np.loadtxt(path))
    intrinsics = Intrinsics(matrix[0, 0], matrix[1, 1], matrix[0, 2] - 1, matrix[1, 2] - 1)
    return tilt, intrinsics, (tilt[2, 0], -tilt[2, 2], tilt[2, 1])


def load_kinect2_frame(data_directory, index):
    directory = data_directory / "sunrgbd" / "kinect2"
    depth = read_sunrgbd_depth(directory / f"depth/{index:04d}.png")
    return Frame(read_rgb(directory / f"image/{index:04d}.jpg"), depth, KINECT2_INTRINSICS)
