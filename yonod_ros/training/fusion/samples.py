"""A robot's view and its peers', with the pose error and the delay that they have on a robot."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.fusion.instances import Instances
from yonod_ros.fusion.tokens import MAX_AGE_S
from yonod_ros.training.fusion.scene_detections import SceneDetections

POSE_ERROR_M, POSE_ERROR_RAD = 0.1, math.radians(2)
PEER_COUNT_PROBABILITIES = (0.08, 0.78, 0.1, 0.04)  # of none, one, two and three
MOTION_PROBABILITIES = {"person": 0.7, "chair": 0.1}
SPEED_M_S = 0.7


class FusionSample(NamedTuple):
    views: list[Instances]  # the robot's first
    labels: np.ndarray  # of the objects that any of them sees
    boxes: np.ndarray


def create_evaluation_sample(scene: SceneDetections, robot_index: int, rng: Generator) -> FusionSample:
    """Return the view `robot_index` with one peer, whose pose has exactly the stated errors, in random directions."""
    peer = _add_pose_error(scene.views[robot_index + 1].instances, POSE_ERROR_M, POSE_ERROR_RAD, rng)
    return _create_sample(scene, [robot_index, robot_index + 1], [peer])


def sample_peer_count(rng: Generator) -> int:
    return int(rng.choice(len(PEER_COUNT_PROBABILITIES), p=PEER_COUNT_PROBABILITIES))


def create_training_sample(scene: SceneDetections, peer_count: int, rng: Generator) -> FusionSample:
    """Each peer's pose has up to twice the stated errors, and its age is any that is accepted."""
    robot_index = 2 * int(rng.integers(len(scene.views) // 2))
    others = np.delete(np.arange(len(scene.views)), robot_index)
    weights = 1 + 2 * (others % 2)  # mostly a peer's view, and now and then another robot's
    peer_indices = rng.choice(others, peer_count, False, weights / weights.sum()).tolist()
    peers = []
    for view_index in peer_indices:
        meters, radians = rng.uniform(0, 2, 2) * (POSE_ERROR_M, POSE_ERROR_RAD)
        peers.append(_add_delay(_add_pose_error(scene.views[view_index].instances, meters, radians, rng), rng))
    return _create_sample(scene, [robot_index, *peer_indices], peers)


def _create_sample(scene: SceneDetections, view_indices: Sequence[int], peers: list[Instances]) -> FusionSample:
    is_visible = np.any([scene.views[view_index].visible_mask for view_index in view_indices], 0)
    return FusionSample(
        [scene.views[view_indices[0]].instances, *peers], scene.labels[is_visible], scene.boxes[is_visible]
    )


def _add_pose_error(view: Instances, meters: float, radians: float, rng: Generator) -> Instances:
    """Rotate `view` about its camera by `radians`, and translate it by `meters`."""
    direction, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    error = np.eye(4)
    error[:3, :3] = cv2.Rodrigues(axis * radians)[0]
    error[:3, 3] = view.camera - error[:3, :3] @ view.camera + direction * meters
    return view.apply_transform(error)


def _add_delay(view: Instances, rng: Generator) -> Instances:
    """TF compensates for the robot's own motion, but not for that of objects."""
    age, objects = MAX_AGE_S * rng.random() ** 2, view.objects
    is_moving = rng.random(len(objects)) < [MOTION_PROBABILITIES.get(label, 0) for label in objects.labels.tolist()]
    boxes = objects.boxes.copy()
    boxes[is_moving, :2] += rng.normal(0, SPEED_M_S * age, (is_moving.sum(), 2))
    return replace(view, objects=replace(objects, boxes=boxes), age_s=age)
