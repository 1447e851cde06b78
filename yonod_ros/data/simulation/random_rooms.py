"""Randomly furnished rooms, for training."""

import math

import numpy as np
from numpy.random import Generator

from yonod_ros.core.geometry.camera import Size, Vector
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.simulation.furniture import (
    FLOOR_PIECES,
    create_chair,
    create_picture,
    create_table,
    sample_fabric_color,
    sample_pale_color,
    sample_wood_color,
)
from yonod_ros.data.simulation.raycast import (
    Rendering,
    SceneItem,
    Solid,
    VirtualCamera,
    compute_item_bounds,
    render_scene,
)

STEEP_FRACTION, STEEP_PITCH_DEG = 0.5, (35.0, 80.0)


def create_empty_room(size: Vector, walls: Vector, floor: Vector) -> SceneItem:
    """Return a room of `size`, in meters, centered on the origin. `walls` and `floor` are RGB colors, 0..1."""
    width, length, height = size
    shell = Solid((0, 0, height / 2 - 0.05), (width, length, height + 0.1), walls, grain=0.008)
    return SceneItem(None, [shell, Solid((0, 0, -0.025), (width, length, 0.05), floor, grain=0.06)])


def sample_empty_room(rng: Generator, size: Vector) -> SceneItem:
    floor = sample_wood_color(rng) if rng.random() < 0.6 else sample_fabric_color(rng)
    return create_empty_room(size, sample_pale_color(rng), floor)


def render_training_view(rng: Generator, size: Size) -> Rendering:
    """As `render_random_view`, with a camera that looks down steeply in a part of the views."""
    return render_random_view(rng, size, rng.uniform(*STEEP_PITCH_DEG) if rng.random() < STEEP_FRACTION else None)


def render_random_view(rng: Generator, size: Size, pitch_deg: float | None = None) -> Rendering:
    """Render a new room at `size`, from a camera between 0.25 m and 1.7 m above its floor.

    With `pitch_deg`, the camera looks down by that angle at a piece of furniture, from 1.8 to 2.8 m away.
    """
    width, length, height = rng.uniform((4.2, 4.8, 2.4), (7.0, 7.0, 3.0))
    items = [sample_empty_room(rng, (width, length, height))]
    pieces = sample_pieces_along_wall(rng, 0.0, length / 2, (-width / 2, width / 2))
    pieces += sample_pieces_along_wall(rng, -math.pi / 2, width / 2, (-length / 2 + 1.0, length / 2 - 2.2))
    items += [item for piece_items in pieces for item in piece_items]
    if rng.random() < 0.4:
        piece = (create_table if rng.random() < 0.6 else create_chair)(rng)
        items += piece.place_at((rng.uniform(-0.5, 1.0), rng.uniform(-0.3, 0.2), 0), rng.uniform(0, math.tau))

    position = rng.uniform((-0.3, 0.8, 0.25), (width / 2 - 0.3, length / 2 - 0.3, 1.7))
    target = rng.uniform((-width / 2, -length / 2, 0.3), (width / 4, -length / 5, 1.0))
    if pitch_deg is not None:
        furniture = [item for item in items[1:] if item.label != "picture"]
        target = compute_item_bounds(furniture[rng.integers(len(furniture))])[0] + rng.uniform(-0.3, 0.3, 3)
        pitch, yaw = math.radians(pitch_deg), math.atan2(-target[1], -target[0]) + rng.normal(0, 0.3)
        direction = np.array([math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), math.sin(pitch)])
        position = target + direction * min(rng.uniform(1.8, 2.8), (height - 0.1 - target[2]) / max(direction[2], 1e-3))
    camera = VirtualCamera(tuple(position), tuple(target), size, rng.uniform(55, 80))
    return render_scene(items, camera, light_position=(rng.uniform(-1, 1), rng.uniform(-1, 1), height - 0.4))


def sample_pieces_along_wall(
    rng: Generator, yaw: float, distance: float, span: tuple[float, float]
) -> list[list[SceneItem]]:
    """Return adjacent pieces within `span` along the wall that is `distance` from the center and faces `yaw`."""
    pieces = []
    edge = span[0]
    for piece_index in rng.permutation(len(FLOOR_PIECES)):
        piece = FLOOR_PIECES[piece_index](rng)
        gap = rng.uniform(0.03, 0.5)
        if edge + gap + piece.width > span[1]:
            continue
        position = tuple(create_yaw_matrix(yaw) @ np.array([edge + gap + piece.width / 2, -distance, 0]))
        pieces.append(piece.place_at(position, yaw))
        if piece.items[0].label != "bookshelf" and piece.width > 0.9 and rng.random() < 0.5:
            pieces[-1] += create_picture(rng).place_at(position, yaw)
        edge += gap + piece.width
    return pieces
