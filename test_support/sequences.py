"""The real TUM and 7-Scenes sequences with their ground-truth poses, independent of the product's readers."""

import numpy as np
from scipy.spatial.transform import Rotation

from test_support.frames import compute_angle_degrees
from test_support.ground_truth_tracks import create_pose_matrix
from yonod_ros import Frame
from yonod_ros.core.image_files import read_depth, read_rgb
from yonod_ros.sensors.gravity_estimation import GravityEstimator

KITCHEN_INTRINSICS = (585, 585, 320, 240)
TUM_INTRINSICS = (517.3, 516.5, 318.6, 255.3)


def load_kitchen_sequence(directory):
    """Return the frames of a 7-Scenes sequence, with their true up vectors, and each (4, 4) camera pose."""
    frames, poses, down = [], [], np.loadtxt(directory / "gravity-direction.txt")
    for path in sorted(directory.glob("*.pose.txt")):
        name, pose = path.name.partition(".")[0], np.loadtxt(path)
        images = read_rgb(directory / f"{name}.color.jpg"), read_depth(directory / f"{name}.depth.png")
        frames.append(Frame(*images, KITCHEN_INTRINSICS, -down @ pose[:3, :3], 1 + int(name[-6:]) / 30))
        poses.append(pose)
    return frames, poses


def load_tum_sequence(directory, stamped_by="rgb"):
    """As `load_kitchen_sequence`, for TUM RGB-D. `stamped_by` is the image whose time is used: rgb or depth."""
    trajectory, frames, poses = np.loadtxt(directory / "groundtruth.txt"), [], []
    paths = (sorted((directory / name).iterdir()) for name in ("rgb", "depth"))
    for rgb_path, depth_path in zip(*paths, strict=True):
        stamp = float((rgb_path if stamped_by == "rgb" else depth_path).stem)
        row = trajectory[np.abs(trajectory[:, 0] - stamp).argmin()]
        poses.append(create_pose_matrix(Rotation.from_quat(row[4:]).as_matrix(), row[1:4]))
        frames.append(Frame(read_rgb(rgb_path), read_depth(depth_path) / 5000, TUM_INTRINSICS, poses[-1][2, :3], stamp))
    return frames, poses


def compute_gravity_errors(frames):
    """Return the error of the estimated up vector, in degrees, for each of a sequence of `frames`."""
    estimator = GravityEstimator()
    return [compute_angle_degrees(estimator.estimate_up(frame), frame.up) for frame in frames]
