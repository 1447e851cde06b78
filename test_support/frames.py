"""Conversions of frames and images for test inputs."""

import cv2
import numpy as np

from yonod_ros import Frame


def unproject_frame(frame):
    """Return the (H, W, 3) points of `frame` in the optical frame, with NaN in holes."""
    fx, fy, cx, cy = frame.intrinsics
    rows, columns = np.indices(frame.depth.shape)
    z = np.where(frame.depth > 0, frame.depth, np.nan)
    return np.stack([(columns - cx) / fx * z, (rows - cy) / fy * z, z], -1)


def convert_to_millimeters(depth_m):
    return np.rint(depth_m * 1000).astype(np.uint16)


def dim_image(rgb, brightness=0.02):
    return (rgb * brightness).astype(np.uint8)


def downsample_frame(frame, factor=2):
    rgb, depth = frame.rgb[::factor, ::factor].copy(), frame.depth[::factor, ::factor]
    return Frame(rgb, depth, [value / factor for value in frame.intrinsics], frame.up)


def compute_angle_degrees(first, second):
    """Return the angle between the vectors `first` and `second`."""
    return np.degrees(np.arccos(np.clip(np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second), -1, 1)))


def add_color_noise(rgb, seed=0, standard_deviation=1.5):
    noise = np.random.default_rng(seed).normal(0, standard_deviation, rgb.shape)
    return np.rint(rgb + noise).clip(0, 255).astype(np.uint8)


def rotate_frame(frame, quarter_turns):
    """Return `frame` with its images turned clockwise, independently of the code under test."""
    for _ in range(quarter_turns):
        (fx, fy, cx, cy), up = frame.intrinsics, frame.up and (-frame.up[1], frame.up[0], frame.up[2])
        rgb, depth = np.rot90(frame.rgb, -1), np.rot90(frame.depth, -1)
        frame = Frame(rgb, depth, (fy, fx, frame.size[1] - 1 - cy, cx), up, frame.stamp)
    return frame


def warp_image(image, intrinsics, roll_deg=0.0, zoom=1.0, interpolation=cv2.INTER_NEAREST):
    """Return `image` turned clockwise and scaled about the principal point, with 0 where it has no content."""
    matrix = cv2.getRotationMatrix2D(intrinsics[2:], -roll_deg, zoom)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=interpolation)


def warp_frame(frame, roll_deg=0.0, zoom=1.0, stamp=None):
    """Return `frame` as a camera with a roll of `roll_deg`, and `zoom` times the focal length, sees its content."""
    (fx, fy, cx, cy), (x, y, z) = frame.intrinsics, frame.up
    rgb = frame.rgb if zoom >= 1 else cv2.GaussianBlur(frame.rgb, (0, 0), 0.4 / zoom)
    rgb = warp_image(rgb, frame.intrinsics, roll_deg, zoom, cv2.INTER_LINEAR)
    cosine, sine = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    up = (x * cosine - y * sine, x * sine + y * cosine, z)
    return Frame(
        rgb, warp_image(frame.depth, frame.intrinsics, roll_deg, zoom), (fx * zoom, fy * zoom, cx, cy), up, stamp
    )
