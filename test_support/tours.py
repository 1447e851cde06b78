"""Simulated tours of furnished rooms, and the score of a map of one."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from yonod_ros import Frame
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.simulation.raycast import VirtualCamera, compute_item_bounds, render_scene
from yonod_ros.data.simulation.shared_rooms import sample_shared_room

RATE_HZ = 5
MIN_VISIBLE_FRAME_COUNT = 5
MAX_CENTER_ERROR_M = 0.5


class MapScore(NamedTuple):
    true_count: int
    object_count: int
    center_errors: list  # of the matched objects
    id_counts: list  # for each matched object: the ids that confirmed objects of its label have had at its position


def create_pose(camera):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = camera.rotation, camera.position
    return pose


def render_tour(seed, size=(400, 300), step_count=36):
    """Return the views of one lap around a random room, from above its furniture, looking across it."""
    rng = np.random.default_rng(seed)
    room, height = sample_shared_room(rng), rng.uniform(1.3, 1.6)
    views = []
    for angle in np.linspace(0, math.tau, step_count, endpoint=False):
        x, y = np.array([math.cos(angle), math.sin(angle)]) * room.size[:2] * 0.22
        camera = VirtualCamera((x, y, height), (-1.6 * x, -1.6 * y, 0.6), size, 70)
        views.append(render_scene(room.items, camera, room.light))
    return views


def iterate_posed_frames(views, pose_error_m, seed, lap_count=2):
    """Yield the frames of `views` with a drifting pose error: an RMS of `pose_error_m`, and 1 degree per 10 cm."""
    rng = np.random.default_rng(seed)
    error = rng.standard_normal(3)
    for index, view in enumerate(views * lap_count):
        error = 0.9 * error + math.sqrt(1 - 0.9**2) * rng.standard_normal(3)
        pose = create_pose(view.camera)
        pose[:2, 3] += error[:2] * pose_error_m / math.sqrt(2)
        pose[:3, :3] = create_yaw_matrix(math.radians(10 * pose_error_m) * error[2]) @ pose[:3, :3]
        yield Frame(view.frame.rgb, view.frame.depth, view.frame.intrinsics, stamp=1 + index / RATE_HZ, pose=pose)


def list_true_objects(views):
    """Return the label and the center of each item that is visible in enough of `views`."""
    items = [item for view in views for item in view.items]
    visible_items = {
        id(item): item for item in items if sum(other is item for other in items) >= MIN_VISIBLE_FRAME_COUNT
    }
    return [(item.label, compute_item_bounds(item)[0]) for item in visible_items.values()]


def score_map(true_objects, history):
    """Score the last of `history`, a list of the confirmed objects after each frame, each as (id, label, center)."""

    def match_objects(objects):
        distances = np.array(
            [
                [math.dist(center, true_center) if label == true_label else 9 for _, label, center in objects]
                for true_label, true_center in true_objects
            ]
        ).clip(max=2 * MAX_CENTER_ERROR_M)
        pairs = zip(*linear_sum_assignment(distances), strict=True)
        return {
            row: (objects[column][0], distances[row, column])
            for row, column in pairs
            if distances[row, column] < MAX_CENTER_ERROR_M
        }

    matches = list(map(match_objects, history))
    id_counts = [len({match[row][0] for match in matches if row in match}) for row in matches[-1]]
    return MapScore(len(true_objects), len(history[-1]), [error for _, error in matches[-1].values()], id_counts)


def list_map_objects(object_map):
    return [(item.id, item.label, item.box[:3]) for item in object_map.list_confirmed_objects()]
