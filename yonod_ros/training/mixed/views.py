"""Geometric augmentation of a batch: each frame through a rotated, zoomed or mirrored camera."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.letterbox import PADDING_VALUE

ROTATION_STD_DEG = (5.0, 7.0, 3.5)  # Pitch, yaw, roll.
MIN_BOX_EXTENT_PX = 4
MIN_VISIBLE_FRACTION = 0.2
# Objects seldom reach the corners of their box, so warping the corners would loosen it.
OCTAGON = ((0.25, 0), (0.75, 0), (1, 0.25), (1, 0.75), (0.75, 1), (0.25, 1), (0, 0.75), (0, 0.25))


def sample_views(
    intrinsics: np.ndarray, up: np.ndarray, size: Size, zoom_range: tuple[float, float], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw a camera with an image of `size` for each frame. Coordinates are -1 to 1 across an image.

    Args:
        intrinsics: (B, 4) fx, fy, cx and cy of the frames.
        up: (B, 3) in their optical frames.
        zoom_range: limits of the magnification. At 1, the view has the same area as the frame.

    Returns:
        `view_from_frame` and `frame_from_view` (B, 3, 3) homographies, and the views' `focal` (B, 2) and `up` (B, 3).
    """
    count, aspect = len(intrinsics), size[0] / size[1]
    zoom = np.exp(rng.uniform(np.log(zoom_range[0]), np.log(zoom_range[1]), count))
    zoom *= np.sqrt(intrinsics[:, :2].prod(1) / aspect)
    focal = zoom[:, None] * np.column_stack([rng.uniform(0.92, 1.08, count), np.full(count, aspect)])
    rotation = Rotation.from_rotvec(rng.normal(0, ROTATION_STD_DEG, (count, 3)), degrees=True).as_matrix()
    rotation[:, :, 0] *= rng.choice([-1, 1], (count, 1))
    frame_camera, view_camera = np.tile(np.eye(3), (2, count, 1, 1))
    frame_camera[:, (0, 1, 0, 1), (0, 1, 2, 2)] = intrinsics
    view_camera[:, (0, 1), (0, 1)] = focal
    homography = view_camera @ rotation @ np.linalg.inv(frame_camera)
    views = {
        "view_from_frame": homography,
        "frame_from_view": np.linalg.inv(homography),
        "focal": focal,
        "up": np.einsum("bij,bj->bi", rotation, up),
    }
    return {name: values.astype(np.float32) for name, values in views.items()}


def compute_pixel_coordinates(size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return x (1, 1, W) and y (1, H, 1) of the pixel centers, in -1 to 1."""
    x, y = ((torch.arange(length, device=device) + 0.5) * (2 / length) - 1 for length in size)
    return x[None, None, :], y[None, :, None]


def apply_homography(homography: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Map points that broadcast to (B, H, W). Return them as (B, H, W, 2), and their depth ratio, target to source."""
    rows = homography[..., None, None].unbind(1)
    u, v, ratio = (row[:, 0] * x + (row[:, 1] * y + row[:, 2]) for row in rows)
    ratio = ratio.clamp(min=1e-3)
    return torch.stack([u / ratio, v / ratio], -1), ratio


class WarpedImages(NamedTuple):
    color: Tensor  # (B, 3, H, W) float, 0 to 255.
    depth: Tensor  # (B, H, W) meters, 0 where invalid.


def warp_images(groups: Sequence[dict[str, Tensor]], frame_from_view: Tensor, size: Size) -> WarpedImages:
    """Render the views. Each group has `color` (N, H, W, 3) and optionally `depth` (N, H, W), at a size of its own."""
    grid, depth_ratio = apply_homography(frame_from_view, *compute_pixel_coordinates(size, frame_from_view.device))
    warped = []
    for group, group_grid in zip(groups, grid.split([len(group["color"]) for group in groups]), strict=True):
        count, height, width, _ = group["color"].shape
        planes = grid.new_zeros(count, 5, height, width)
        planes[:, :3].copy_(group["color"].permute(0, 3, 1, 2)).sub_(PADDING_VALUE)
        if "depth" in group:
            planes[:, 3], planes[:, 4] = group["depth"], group["depth"] > 0
        if (factor := min(width // size[0], height // size[1])) > 1:  # Against aliasing.
            planes = functional.adaptive_avg_pool2d(planes, (height // factor, width // factor))
        warped.append(functional.grid_sample(planes, group_grid, align_corners=False))
    planes = torch.cat(warped)
    depth = planes[:, 3] / (planes[:, 4].clamp(min=1e-6) * depth_ratio) * (planes[:, 4] > 0.3)
    return WarpedImages(planes[:, :3] + PADDING_VALUE, depth)


def warp_boxes(boxes: Tensor, view_from_frame: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """Map (B, N, 4) boxes to the views and clip them. Also return which of them stay visible, (B, N) bool."""
    octagon = torch.tensor(OCTAGON).to(boxes.device, non_blocking=True)
    points = boxes[:, :, None, :2] + octagon * (boxes[:, :, None, 2:] - boxes[:, :, None, :2])
    points, _ = apply_homography(view_from_frame, *points.unbind(-1))
    warped = torch.cat([points.amin(2), points.amax(2)], -1)
    clipped = warped.clamp(-1, 1)
    (width, height), (full_width, full_height) = ((box[..., 2:] - box[..., :2]).unbind(-1) for box in (clipped, warped))
    is_large = torch.minimum(width * size[0], height * size[1]) >= 2 * MIN_BOX_EXTENT_PX
    return clipped, is_large & (width * height >= MIN_VISIBLE_FRACTION * full_width * full_height)


def scale_optical_axis(up: Tensor, factor: Tensor) -> Tensor:
    """Return `up` (B, 3) after depth and focal length are multiplied by `factor` (B,), which keeps the image."""
    return functional.normalize(torch.cat([up[:, :2], up[:, 2:] / factor[:, None]], 1), dim=1)
