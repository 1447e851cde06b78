"""Randomly furnished rooms that several cameras look into, with furniture that hides other furniture."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.geometry.camera import Size, Vector
from yonod_ros.data.simulation.furniture import (
    create_chair,
    create_dresser,
    create_garbage_bin,
    create_sofa,
    create_table,
)
from yonod_ros.data.simulation.random_rooms import sample_empty_room, sample_pieces_along_wall
from yonod_ros.data.simulation.raycast import SceneItem, VirtualCamera, compute_item_bounds

FREE_STANDING = (create_sofa, create_table, create_chair, create_garbage_bin, create_dresser)
MAX_ATTEMPT_COUNT = 30
CLEARANCE_M = 0.4  # of a robot's camera from the furniture


class Room(NamedTuple):
    items: list[SceneItem]
    size: Vector
    light: Vector


def sample_shared_room(rng: Generator) -> Room:
    """Return a room with furniture along three walls, and a few free-standing pieces."""
    width, length, height = size = tuple(rng.uniform((4.5, 5.0, 2.4), (7.0, 7.5, 3.0)))
    shell = sample_empty_room(rng, size)
    pieces = sample_pieces_along_wall(rng, 0.0, length / 2, (-width / 2, width / 2))
    for _ in range(rng.integers(1, 5)):
        x, y = rng.uniform(-0.2, 0.2, 2) * (width, length)
        piece = FREE_STANDING[rng.integers(len(FREE_STANDING))](rng)
        pieces.append(piece.place_at((x, y, 0), rng.integers(4) * math.pi / 2 + rng.normal(0, 0.3)))
    for yaw in (-math.pi / 2, math.pi / 2):
        pieces += sample_pieces_along_wall(rng, yaw, width / 2, (-length / 2, length / 2))
    items: list[SceneItem] = []
    occupied: list[np.ndarray] = []
    for piece_items in pieces:
        footprints = list(map(_compute_footprint, piece_items))
        if not any(cv2.intersectConvexConvex(footprint, other)[0] for footprint in footprints for other in occupied):
            items, occupied = items + piece_items, occupied + footprints
    return Room([shell, *items], size, (rng.uniform(-1, 1), rng.uniform(-1, 1), height - 0.4))


def sample_robot_camera(room: Room, rng: Generator, size: Size) -> VirtualCamera:
    """Return a camera 0.3 to 1.4 m above free floor in `room`, which looks into the room."""
    half, footprints = np.array(room.size[:2]) / 2, list(map(_compute_footprint, room.items[1:]))
    for _ in range(MAX_ATTEMPT_COUNT):
        position = rng.uniform(-1, 1, 2) * (half - CLEARANCE_M)
        if all(cv2.pointPolygonTest(footprint, position.tolist(), True) < -CLEARANCE_M for footprint in footprints):
            break
    yaw = math.atan2(-position[1] - 1, -position[0]) + rng.normal(0, 0.5)
    (x, y), (ahead_x, ahead_y) = position, position + 3 * np.array([math.cos(yaw), math.sin(yaw)])
    return VirtualCamera(
        (x, y, rng.uniform(0.3, 1.4)), (ahead_x, ahead_y, rng.uniform(0.3, 0.9)), size, rng.uniform(55, 80)
    )


def sample_wall_camera(room: Room, rng: Generator, size: Size) -> VirtualCamera:
    """Return a camera high on a wall of `room`, which looks down towards its center."""
    half, position = np.array(room.size[:2]) / 2, rng.uniform(-1, 1, 2)
    x, y = position / np.abs(position).max() * (half - 0.15)
    ahead_x, ahead_y = rng.uniform(-0.3, 0.3, 2) * half
    return VirtualCamera(
        (x, y, rng.uniform(2.0, room.size[2] - 0.2)), (ahead_x, ahead_y, 0.6), size, rng.uniform(60, 85)
    )


def _compute_footprint(item: SceneItem) -> np.ndarray:
    center, size = compute_item_bounds(item)
    return cv2.boxPoints((center[:2].tolist(), size[:2].tolist(), math.degrees(item.yaw)))
