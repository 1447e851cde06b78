"""Geometric augmentation: the same scene through a rotated, zoomed or mirrored camera."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame
from yonod_ros.core.geometry.camera import Intrinsics, Size, compute_ray_grid
from yonod_ros.encoding.letterbox import PADDING_VALUE
from yonod_ros.training.augmentation.sample import MIN_BOX_LENGTH_PX, AugmentationSample

ZOOM_RANGE = (0.72, 1.55)
ASPECT_FACTOR_RANGE = (0.92, 1.08)
ROTATION_STD_DEG = (5.0, 7.0, 3.5)  # pitch, yaw, roll
DEPTH_SCALE_RANGE = (0.85, 1.18)
MIN_VISIBLE_FRACTION = 0.2  # of a box's area
DEFAULT_FOCAL_LENGTH_RATIO = 0.8  # to the longer edge: a field of view of 64 degrees
# In the unit square. Objects seldom reach the corners of their box, so warping the corners would loosen it.
BOX_OCTAGON = np.array([(0.25, 0), (0.75, 0), (1, 0.25), (1, 0.75), (0.75, 1), (0.25, 1), (0, 0.75), (0, 0.25)])


def randomize_viewpoint(sample: AugmentationSample, size: Size, rng: Generator) -> AugmentationSample:
    """Return `sample` as an image of `size`, with a random zoom, rotation, mirroring and depth scale."""
    (width, height), (source_width, source_height) = size, sample.frame.size
    scale = min(width / source_width, height / source_height) * math.exp(rng.uniform(*np.log(ZOOM_RANGE)))
    source_intrinsics = get_intrinsics(sample.frame)
    fx = source_intrinsics.fx * scale * rng.uniform(*ASPECT_FACTOR_RANGE)
    intrinsics = Intrinsics(fx, source_intrinsics.fy * scale, (width - 1) / 2, (height - 1) / 2)
    rotation = cv2.Rodrigues(np.radians(rng.normal(0, ROTATION_STD_DEG)))[0] @ sample_mirror_matrix(rng)
    return warp_to_camera(sample, intrinsics, size, rotation, rng.uniform(*DEPTH_SCALE_RANGE))


def sample_mirror_matrix(rng: Generator) -> np.ndarray:
    """Return (3, 3): the identity or the left-right reflection of the optical frame, with equal probability."""
    return np.diag([rng.choice([-1, 1]), 1, 1])


def warp_to_camera(
    sample: AugmentationSample, intrinsics: Intrinsics, size: Size, rotation: np.ndarray, depth_scale: float = 1.0
) -> AugmentationSample:
    """Return `sample` as another camera at the same position records it, with consistent depth, up and boxes.

    Args:
        sample: The source.
        intrinsics: Those of the new camera.
        size: The new image's width and height.
        rotation: (3, 3) from the source's optical frame to the new one. It may include a reflection.
        depth_scale: The factor by which the whole scene is enlarged.
    """
    source = sample.frame
    homography = intrinsics.to_matrix() @ rotation @ np.linalg.inv(get_intrinsics(source).to_matrix())
    rgb = depth = None
    if source.rgb is not None:
        rgb = cv2.warpPerspective(source.rgb, homography, size, borderValue=[PADDING_VALUE] * 3)
    if source.depth is not None:
        weighted_depth = cv2.warpPerspective(source.depth, homography, size)
        valid_weight = cv2.warpPerspective(np.sign(source.depth), homography, size)
        ray_x, ray_y = compute_ray_grid(intrinsics, size)
        axis_x, axis_y, axis_z = rotation[:, 2].tolist()  # the source's optical axis, in the new frame
        source_depth_ratio = ray_x * axis_x + ray_y * axis_y + axis_z
        depth = weighted_depth / np.maximum(valid_weight, 1e-9) / source_depth_ratio * depth_scale

    boxes = _warp_boxes(sample.boxes, homography)
    clipped_boxes = np.clip(boxes, 0, np.tile(size, 2)).astype(np.float32)
    clipped_extents, full_extents = clipped_boxes[:, 2:] - clipped_boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    keep_mask = clipped_extents.min(1) >= MIN_BOX_LENGTH_PX
    keep_mask &= clipped_extents.prod(1) >= MIN_VISIBLE_FRACTION * full_extents.prod(1)
    warped = sample.warp_annotations(
        lambda image: cv2.warpPerspective(image, homography, size, flags=cv2.INTER_NEAREST),
        Frame(rgb, depth, intrinsics, (rotation @ (source.up or HORIZONTAL_CAMERA_UP)).tolist()),
        clipped_boxes * keep_mask[:, None],
    )
    if warped.instance_mask is None:
        return warped
    keep_mask &= (warped.compute_instance_areas() > 0) | (sample.compute_instance_areas() == 0)
    return warped.fit_boxes_to_instances(keep_mask)


def get_intrinsics(frame: Frame) -> Intrinsics:
    """A frame without depth needs no calibration: any typical lens gives a plausible view."""
    width, height = frame.size
    focal_length = DEFAULT_FOCAL_LENGTH_RATIO * max(frame.size)
    return frame.intrinsics or Intrinsics(focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)


def _warp_boxes(boxes: np.ndarray, homography: np.ndarray) -> np.ndarray:
    # Box coordinates are 0 at the image's edge, and those of the homography at the first pixel's center.
    vertices = boxes[:, None, :2] + BOX_OCTAGON * (boxes[:, None, 2:] - boxes[:, None, :2]) - 0.5
    homogeneous_vertices = vertices @ homography[:, :2].T + homography[:, 2]
    warped_vertices = homogeneous_vertices[..., :2] / homogeneous_vertices[..., 2:] + 0.5
    return np.concatenate([warped_vertices.min(1), warped_vertices.max(1)], 1)
