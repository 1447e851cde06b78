"""Rigid transforms between the optical, the body and the gravity-aligned frame of a camera.

The gravity-aligned frame has its origin at the camera, with x right, y forward and z up.
"""

import math

import numpy as np

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP
from yonod_ros.core.geometry.camera import Vector

IDENTITY_TRANSFORM = np.eye(4)
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def compute_gravity_alignment(up: Vector) -> np.ndarray:
    """Return the (3, 3) float32 rotation from the optical frame to the gravity-aligned one, given the unit `up`."""
    x, y, z = up
    right = np.array((-y, x, 0.0)) if abs(z) < 0.99 else np.array((1 - x * x, -x * y, -x * z))
    a, b, c = right / np.linalg.norm(right)
    return np.array([(a, b, c), (y * c - z * b, z * a - x * c, x * b - y * a), up], np.float32)


def compute_gravity_aligned_pose(up: Vector | None) -> np.ndarray:
    """Return the (4, 4) transform from the gravity-aligned frame to the optical frame. No `up` means horizontal."""
    pose = np.eye(4)
    pose[:3, :3] = compute_gravity_alignment(up or HORIZONTAL_CAMERA_UP).T
    return pose


def create_yaw_matrix(yaw: float) -> np.ndarray:
    return np.array([[math.cos(yaw), -math.sin(yaw), 0], [math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]])
