"""Recovers the depth image and the intrinsics from which an organized point cloud was made."""

import numpy as np

from yonod_ros.core.geometry.camera import Intrinsics, parse_intrinsics
from yonod_ros.core.geometry.projection import Points
from yonod_ros.messages.types import Message, get_frame_id
from yonod_ros.sensors.camera_model import CameraModel

FIT_COLUMN_COUNT = 40
MIN_FIT_POINTS = 20
MAX_FIT_ERROR = 0.01  # of the image width; allows for the distortion of an ordinary lens


def recover_depth_image(
    message: Message, points: Points, previous_camera: CameraModel | None
) -> tuple[np.ndarray, CameraModel] | None:
    """Return (H, W) float32 meters and the camera model, or None if `points` do not form a camera's pixel grid.

    `previous_camera` is the model of the previous cloud. It is reused while it fits, and for a cloud that is all holes.
    """
    size, frame_id = (message.width, message.height), get_frame_id(message.header)
    if min(size) < 2:
        return None
    if previous_camera and (previous_camera.size, previous_camera.frame_id) != (size, frame_id):
        previous_camera = None
    step = size[0] // FIT_COLUMN_COUNT + 1
    with np.errstate(all="ignore"):
        x, y, z = (axis[::step, ::step].astype(np.float64) for axis in points)
        rows, columns = np.nonzero(np.isfinite(x + y + z) & ((x != 0) | (z != 0)))
        x, y, z = x[rows, columns], y[rows, columns], z[rows, columns]
        camera = previous_camera if len(x) < MIN_FIT_POINTS else None
        for has_body_axes, (right, down, forward) in ((False, (x, y, z)), (True, (-y, -z, x))):
            if camera is None and len(x) >= MIN_FIT_POINTS and forward.min() > 0:
                intrinsics = _fit_intrinsics(right / forward, down / forward, columns * step, rows * step, size[0])
                camera = intrinsics and CameraModel(
                    frame_id, size, parse_intrinsics(intrinsics, size), has_body_axes=has_body_axes
                )
        if camera is None:
            return None
        if (
            previous_camera
            and previous_camera.has_body_axes == camera.has_body_axes
            and previous_camera.has_same_grid(camera)
        ):
            camera = previous_camera
        return points[0 if camera.has_body_axes else 2].astype(np.float32), camera


def _fit_intrinsics(
    ray_x: np.ndarray, ray_y: np.ndarray, columns: np.ndarray, rows: np.ndarray, width: int
) -> Intrinsics | None:
    lines = []
    for rays, pixels in ((ray_x, columns), (ray_y, rows)):
        focal = np.cov(rays, pixels)[0, 1] / np.var(rays, ddof=1)
        center = pixels.mean() - focal * rays.mean()
        if not (focal > 0 and np.std(focal * rays + center - pixels) < MAX_FIT_ERROR * width):
            return None
        lines.append((float(focal), float(center)))
    (fx, cx), (fy, cy) = lines
    return Intrinsics(fx, fy, cx, cy)
