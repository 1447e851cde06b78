"""Copy-paste augmentation in 3D: objects of one sample are placed on the floor of another, with their depth."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame
from yonod_ros.training.augmentation.sample import AugmentationSample, estimate_camera_height
from yonod_ros.training.augmentation.viewpoint import sample_mirror_matrix, warp_to_camera

MAX_YAW_DEG = 22.0
DEPTH_SCALE_RANGE = (0.8, 1.25)
BORDER_FRACTION = 0.02  # an object this close to the border of its image is assumed to be truncated
MIN_PASTED_VISIBLE_FRACTION = 0.75
MIN_OCCLUDED_VISIBLE_FRACTION = 0.25  # a target's object keeps its box if this much of it stays visible


def paste_objects(
    target_sample: AugmentationSample, source_sample: AugmentationSample, rng: Generator
) -> AugmentationSample:
    """Add to `target_sample` those untruncated objects of `source_sample` that lie in front of its surfaces.

    Returns:
        `target_sample` itself if either sample lacks depth or an instance mask, or if only the source lacks color.
    """
    target_frame, source_frame = target_sample.frame, source_sample.frame
    if target_frame.depth is None or target_sample.instance_mask is None:
        return target_sample
    if source_frame.depth is None or source_sample.instance_mask is None:
        return target_sample
    if target_frame.rgb is not None and source_frame.rgb is None:
        return target_sample
    source_size = np.array(source_frame.size)
    is_untruncated = (source_sample.boxes[:, :2] > BORDER_FRACTION * source_size).all(1)
    is_untruncated &= (source_sample.boxes[:, 2:] < (1 - BORDER_FRACTION) * source_size).all(1)
    aligned = _align_to_frame(source_sample, target_frame, rng)
    assert aligned.instance_mask is not None
    assert aligned.frame.depth is not None

    foreground_mask = (aligned.frame.depth > 0) & (aligned.frame.depth < target_frame.depth)
    visible_areas = np.bincount(aligned.instance_mask[foreground_mask], minlength=len(aligned.labels) + 1)[1:]
    is_unoccluded = visible_areas > MIN_PASTED_VISIBLE_FRACTION * aligned.compute_instance_areas()
    is_pasted = is_untruncated & aligned.visible_mask & is_unoccluded
    paste_mask = np.append(False, is_pasted)[aligned.instance_mask] & foreground_mask

    def paste_pixels(target_image: np.ndarray | None, source_image: np.ndarray | None) -> np.ndarray | None:
        if target_image is None or source_image is None:
            return target_image
        return cv2.copyTo(source_image, paste_mask.view(np.uint8), target_image.copy())

    target_count = len(target_sample.labels)
    rgb, depth = (
        paste_pixels(target_frame.rgb, aligned.frame.rgb),
        paste_pixels(target_frame.depth, aligned.frame.depth),
    )
    merged = AugmentationSample(
        Frame(rgb, depth, target_frame.intrinsics, target_frame.up),
        np.concatenate([target_sample.boxes, aligned.boxes]),
        target_sample.labels + aligned.labels,
        paste_pixels(target_sample.instance_mask, aligned.instance_mask + target_count),
        paste_pixels(target_sample.teacher_feature_indices, aligned.teacher_feature_indices),
    )
    min_areas = MIN_OCCLUDED_VISIBLE_FRACTION * target_sample.compute_instance_areas()
    is_still_visible = target_sample.visible_mask & (merged.compute_instance_areas()[:target_count] >= min_areas)
    return merged.fit_boxes_to_instances(np.concatenate([is_still_visible, is_pasted]))


def _align_to_frame(sample: AugmentationSample, target_frame: Frame, rng: Generator) -> AugmentationSample:
    """Warp `sample` into the camera of `target_frame`, rotated to the same up vector and scaled to the same floor."""
    assert target_frame.intrinsics is not None
    mirror = sample_mirror_matrix(rng)
    target_up = np.array(target_frame.up or HORIZONTAL_CAMERA_UP)
    source_up = mirror @ (sample.frame.up or HORIZONTAL_CAMERA_UP)
    axis = np.cross(source_up, target_up)
    sine = max(float(np.linalg.norm(axis)), 1e-9)
    gravity_alignment = cv2.Rodrigues(axis / sine * math.atan2(sine, source_up @ target_up))[0]
    yaw_rotation = cv2.Rodrigues(target_up * math.radians(rng.uniform(-MAX_YAW_DEG, MAX_YAW_DEG)))[0]
    target_height_m, source_height_m = estimate_camera_height(target_frame), estimate_camera_height(sample.frame)
    depth_scale = 1.0
    if target_height_m and source_height_m:
        depth_scale = float(np.clip(target_height_m / source_height_m, *DEPTH_SCALE_RANGE))
    rotation = yaw_rotation @ gravity_alignment @ mirror
    return warp_to_camera(sample, target_frame.intrinsics, target_frame.size, rotation, depth_scale)
