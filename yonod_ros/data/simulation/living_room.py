"""The cooperative demo's room: a sofa hides a chair from the robot, but not from a camera on the wall."""

import functools
import math

import numpy as np

from yonod_ros.data.simulation.furniture import create_bookshelf, create_chair, create_dresser, create_sofa
from yonod_ros.data.simulation.random_rooms import create_empty_room
from yonod_ros.data.simulation.raycast import Rendering, SceneItem, VirtualCamera, render_scene

LIGHT_POSITION = (0.3, 0.5, 2.3)
WALL_CAMERA = VirtualCamera((2.4, -0.4, 2.1), (-0.2, -0.7, 0.5), field_of_view_deg=70)
ROBOT_VIEW_COUNT = 30


@functools.cache
def create_living_room_items() -> list[SceneItem]:
    rng = np.random.default_rng(8)
    return [
        create_empty_room((5.2, 6.0, 2.6), walls=(0.88, 0.88, 0.82), floor=(0.58, 0.46, 0.34)),
        *create_sofa(rng).place_at((0, -0.3, 0)),
        *create_chair(rng).place_at((-0.2, -1.4, 0), -1.1),
        *create_bookshelf(rng).place_at((-1.9, -3.0, 0)),
        *create_dresser(rng).place_at((-2.6, -0.6, 0), -math.pi / 2),
    ]


def create_robot_camera(view_index: int) -> VirtualCamera:
    """Return the robot's camera at `view_index` on its path past the front of the sofa."""
    x = 0.5 * math.cos(math.pi * view_index / (ROBOT_VIEW_COUNT - 1))
    return VirtualCamera((x, 2.7, 0.6), (-0.3, 0, 0.55), field_of_view_deg=70)


@functools.cache
def render_living_room(camera: VirtualCamera) -> Rendering:
    return render_scene(create_living_room_items(), camera, LIGHT_POSITION)
