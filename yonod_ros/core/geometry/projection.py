"""Projects points into a camera's image, and renders them to a depth image with a z-buffer."""

import numpy as np

from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, Size

type Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and z in meters, of one shape


def distort_rays(x: np.ndarray, y: np.ndarray, distortion: DistortionModel) -> tuple[np.ndarray, np.ndarray]:
    """Apply `distortion` to the rays `x` and `y` (x/z and y/z).

    These are OpenCV's models. Its projectPoints also computes Jacobians, and takes ten times as long.
    """
    radius_squared = x * x + y * y
    if distortion.is_fisheye:
        radius = np.sqrt(radius_squared) + np.float32(1e-9)
        angle = np.arctan(radius)
        k1, k2, k3, k4 = distortion.coefficients
        a2 = angle * angle
        factor = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
        return x * factor, y * factor
    k1, k2, p1, p2, k3, k4, k5, k6 = (*distortion.coefficients, 0.0, 0.0, 0.0)[:8]
    radial = (1 + radius_squared * (k1 + radius_squared * (k2 + radius_squared * k3))) / (
        1 + radius_squared * (k4 + radius_squared * (k5 + radius_squared * k6))
    )
    factor = radial + 2 * (p1 * y + p2 * x)
    return x * factor + p2 * radius_squared, y * factor + p1 * radius_squared


def project_points(points: np.ndarray, intrinsics: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel columns and rows, as floats, of `points` (..., 3) in the optical frame."""
    x, y, z = np.moveaxis(points, -1, 0)
    return x / z * intrinsics.fx + intrinsics.cx, y / z * intrinsics.fy + intrinsics.cy


def render_z_buffer(flat_indices: np.ndarray, depths: np.ndarray, size: Size) -> np.ndarray:
    """Return (H, W) float32 with the smallest of `depths` at each row-major pixel index, and infinity elsewhere."""
    z_buffer = np.full(size[0] * size[1], np.inf, np.float32)
    np.minimum.at(z_buffer, flat_indices.ravel(), depths.ravel().astype(np.float32, copy=False))
    return z_buffer.reshape(size[::-1])
