"""One scene seen by several cameras, with its true 3D boxes: a simulated room, or a real frame split in two."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import INPUT_MODALITIES, Frame, Modality
from yonod_ros.core.geometry.transforms import compute_gravity_aligned_pose
from yonod_ros.core.result import Detection
from yonod_ros.data.labeled_frame import LabeledFrame
from yonod_ros.data.simulation.raycast import MIN_VISIBLE_IMAGE_FRACTION, compute_item_bounds, render_scene
from yonod_ros.data.simulation.shared_rooms import sample_robot_camera, sample_shared_room, sample_wall_camera
from yonod_ros.fusion.instances import convert_to_box_arrays
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d
from yonod_ros.sensors.gravity_estimation import GravityEstimator
from yonod_ros.training.augmentation.sensor_noise import add_depth_noise, jitter_color
from yonod_ros.training.instance_masks import read_instance_mask

ROOM_SIZE = (480, 360)
VIEW_COUNT = 4  # of a scene. The even ones are a robot's, and the odd ones a peer's
VIEW_WIDTH_FRACTION = (0.56, 0.75)  # of a real frame's width
PANEL_WIDTH, PANEL_HEIGHT = (0.15, 0.4), (0.3, 0.8)  # fractions of a view
UP_ERROR = 0.015
MIN_COLOR_GAIN = 0.3


class SceneView(NamedTuple):
    frame: Frame
    modality: Modality
    pose: np.ndarray  # (4, 4), from its optical frame to the scene's, whose z is up
    visible_mask: np.ndarray  # (objects,) bool


class Scene(NamedTuple):
    labels: np.ndarray  # (objects,) str
    boxes: np.ndarray  # (objects, 7)
    views: list[SceneView]


def simulate_scene(rng: Generator) -> Scene:
    room = sample_shared_room(rng)
    items, views = [item for item in room.items if item.label], []
    for view_index in range(VIEW_COUNT):
        camera = (sample_wall_camera if view_index % 2 else sample_robot_camera)(room, rng, ROOM_SIZE)
        rendering, pose = render_scene(room.items, camera, room.light), np.eye(4)
        pose[:3, :3], pose[:3, 3] = camera.rotation, camera.position
        visible_mask = np.array([any(item is visible_item for visible_item in rendering.items) for item in items])
        views.append(SceneView(*_simulate_sensor(rendering.frame, rng), pose, visible_mask))
    boxes = np.array([(*np.concatenate(compute_item_bounds(item)), item.yaw) for item in items], np.float32)
    return Scene(np.array([item.label for item in items], str), boxes, views)


def split_scene(sample: LabeledFrame, label_image: Path, rng: Generator) -> Scene:
    """Split `sample` into a left and a right view, each partly occluded by a panel.

    A ground-truth box is fitted to the object's mask, from `label_image`, in the whole frame.
    """
    frame = sample.frame if sample.frame.up else sample.frame.replace_up(GravityEstimator().estimate_up(sample.frame))
    instance_mask = read_instance_mask(label_image, sample)
    labeled = [Detection(label, 1.0, tuple(box)) for label, box in zip(sample.labels, sample.boxes, strict=True)]
    detections = estimate_boxes_3d(frame, labeled, instance_mask=instance_mask)
    ground_truth = convert_to_box_arrays(detections, frame.up)
    pose = np.linalg.inv(compute_gravity_aligned_pose(frame.up))
    views = []
    robot_is_left = rng.random() < 0.5
    for view_index in range(VIEW_COUNT):
        part, visible_instances = _crop_and_occlude(frame, instance_mask, robot_is_left != view_index % 2, rng)
        areas = np.bincount(visible_instances.ravel(), minlength=len(detections) + 1)[1:][
            [bool(detection.box_3d) for detection in detections]
        ]
        views.append(
            SceneView(*_simulate_sensor(part, rng), pose, areas >= MIN_VISIBLE_IMAGE_FRACTION * instance_mask.size)
        )
    return Scene(ground_truth.labels, ground_truth.boxes, views)


def _crop_and_occlude(
    frame: Frame, instance_mask: np.ndarray, is_left: bool, rng: Generator
) -> tuple[Frame, np.ndarray]:
    assert frame.rgb is not None and frame.depth is not None and frame.intrinsics is not None
    (full_width, height), camera = frame.size, frame.intrinsics
    min_width = int(max(camera.cx, full_width - camera.cx)) + 1
    width = min(max(int(full_width * rng.uniform(*VIEW_WIDTH_FRACTION)), min_width), full_width)
    start = 0 if is_left else full_width - width
    rgb, depth, visible_instances = (
        plane[:, start : start + width].copy() for plane in (frame.rgb, frame.depth, instance_mask)
    )
    panel_width = int(width * rng.uniform(*PANEL_WIDTH))
    left, top = rng.integers(width - panel_width), int(height * (1 - rng.uniform(*PANEL_HEIGHT)))
    panel = np.s_[top:, left : left + panel_width]
    nearest = np.min(depth[panel], initial=2.0, where=depth[panel] > 0)
    rgb[panel] = rng.integers(40, 220) + rng.integers(-20, 20, 3)
    depth[panel] = 0.8 * nearest
    visible_instances[panel] = 0
    return Frame(rgb, depth, camera._replace(cx=camera.cx - start), frame.up), visible_instances


def _simulate_sensor(frame: Frame, rng: Generator) -> tuple[Frame, Modality]:
    """Add random sensor noise, and select a random modality."""
    assert frame.rgb is not None and frame.depth is not None and frame.up is not None
    depth = add_depth_noise(frame.depth, frame.rgb, rng) if rng.random() < 0.5 else frame.depth
    up = frame.up + rng.normal(0, UP_ERROR, 3)
    modality = INPUT_MODALITIES[rng.integers(len(INPUT_MODALITIES))]
    return Frame(jitter_color(frame.rgb, MIN_COLOR_GAIN, rng), depth, frame.intrinsics, up.tolist()), modality
