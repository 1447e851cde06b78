"""Furniture of random size and color. A piece has its back at y = 0, faces +y, and is centered on x = 0."""

import colorsys
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.simulation.raycast import (
    SceneItem,
    Solid,
    intersect_cylinder,
    intersect_ellipsoid,
)


@dataclass(frozen=True)
class FurniturePiece:
    """A piece of furniture with what belongs to it, such as a bed and its pillows."""

    items: list[SceneItem]
    width: float
    depth: float

    def place_at(self, position: Vector, yaw: float = 0.0) -> list[SceneItem]:
        """Return the items moved to `position`, in meters, and rotated by `yaw`, in radians."""
        rotation = create_yaw_matrix(yaw)
        return [
            replace(item, position=tuple(rotation @ item.position + position), yaw=item.yaw + yaw)
            for item in self.items
        ]


def sample_wood_color(rng: Generator) -> Vector:
    return colorsys.hsv_to_rgb(rng.uniform(0.04, 0.11), rng.uniform(0.2, 0.7), rng.uniform(0.25, 0.85))


def sample_fabric_color(rng: Generator) -> Vector:
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.05, 0.65), rng.uniform(0.35, 0.9))


def sample_pale_color(rng: Generator) -> Vector:
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.0, 0.18), rng.uniform(0.8, 0.98))


def create_block(width: float, y: tuple[float, float], z: tuple[float, float], color: Vector, x: float = 0.0) -> Solid:
    return Solid((x, sum(y) / 2, sum(z) / 2), (width, y[1] - y[0], z[1] - z[0]), color)


def _create_top_with_legs(width: float, depth: float, height: float, color: Vector) -> list[Solid]:
    legs = [
        create_block(0.05, (y, y + 0.05), (0, height - 0.05), color, x=sign * (width / 2 - 0.04))
        for sign in (-1, 1)
        for y in (0.015, depth - 0.065)
    ]
    return [create_block(width, (0, depth), (height - 0.05, height), color), *legs]


def _create_drawers(width: float, depth: float, height: float, rows: int, color: Vector) -> list[Solid]:
    solids = [create_block(width, (0, depth), (0, height), color)]
    pitch = (height - 0.08) / rows
    front = (color[0] * 0.8, color[1] * 0.8, color[2] * 0.8)
    for bottom in 0.06 + pitch * np.arange(rows):
        solids.append(create_block(width - 0.06, (depth, depth + 0.015), (bottom, bottom + pitch - 0.025), front))
        solids.append(
            Solid((0, depth + 0.03, bottom + pitch / 2), (0.09, 0.03, 0.03), (0.8, 0.78, 0.7), intersect_ellipsoid)
        )
    return solids


def create_bed(rng: Generator) -> FurniturePiece:
    width, length, top = rng.uniform((1.1, 1.9, 0.45), (1.8, 2.15, 0.68))
    frame, sheet = sample_wood_color(rng), sample_pale_color(rng)
    solids = [
        create_block(width + 0.06, (0, 0.07), (0, top + rng.uniform(0.3, 0.65)), frame),
        create_block(width + 0.04, (0.07, length), (0.05, top - 0.22), frame),
        create_block(width, (0.07, length - 0.03), (top - 0.22, top), sheet),
        replace(
            create_block(width + 0.06, (0.75, length + 0.01), (top - 0.28, top + 0.03), sample_fabric_color(rng)),
            grain=0.12,
        ),
    ]
    pillow_positions = (-width / 4, width / 4) if width > 1.3 else (0.0,)
    pillows = [
        SceneItem("pillow", [Solid((x, 0.33, top + 0.08), (0.62, 0.42, 0.24), sheet, intersect_ellipsoid)])
        for x in pillow_positions
    ]
    return FurniturePiece([SceneItem("bed", solids), *pillows], width + 0.06, length)


def create_night_stand(rng: Generator) -> FurniturePiece:
    width, depth, height, lamp_height = rng.uniform((0.42, 0.36, 0.5, 0.3), (0.6, 0.45, 0.68, 0.5))
    lamp = [
        Solid((0, 0, 0.09), (0.15, 0.15, 0.2), sample_fabric_color(rng), intersect_ellipsoid),
        Solid((0, 0, lamp_height / 2), (0.03, 0.03, lamp_height), sample_wood_color(rng), intersect_cylinder),
        Solid((0, 0, lamp_height + 0.08), (0.3, 0.3, 0.22), sample_pale_color(rng), intersect_cylinder),
    ]
    stand = SceneItem("night_stand", _create_drawers(width, depth, height, 2, sample_wood_color(rng)))
    return FurniturePiece([stand, SceneItem("lamp", lamp, (0, depth / 2, height))], width, depth)


def create_dresser(rng: Generator) -> FurniturePiece:
    width, depth, height = rng.uniform((0.8, 0.42, 0.85), (1.4, 0.52, 1.3))
    return FurniturePiece(
        [SceneItem("dresser", _create_drawers(width, depth, height, int(rng.integers(3, 6)), sample_wood_color(rng)))],
        width,
        depth,
    )


def create_sofa(rng: Generator) -> FurniturePiece:
    width, depth, back, arm = rng.uniform((1.5, 0.8, 0.78, 0.55), (2.2, 0.98, 0.95, 0.68))
    cover = sample_fabric_color(rng)
    solids = [
        create_block(width, (0, 0.2), (0.04, back), cover),
        create_block(width, (0.2, depth - 0.03), (0.04, 0.3), cover),
    ]
    solids += [create_block(0.2, (0.01, depth), (0.04, arm), cover, x=sign * (width / 2 - 0.09)) for sign in (-1, 1)]
    seat_count = 3 if width > 1.85 else 2
    pitch = (width - 0.38) / seat_count
    for x in pitch * (np.arange(seat_count) - (seat_count - 1) / 2):
        solids.append(create_block(pitch - 0.025, (0.2, depth + 0.02), (0.31, 0.45), cover, x=x))
        solids.append(Solid((x, 0.24, back - 0.2), (pitch * 1.1, 0.3, 0.52), cover, intersect_ellipsoid))
    return FurniturePiece([SceneItem("sofa", [replace(solid, grain=0.07) for solid in solids])], width, depth)


def create_chair(rng: Generator) -> FurniturePiece:
    width, seat, back, gap = rng.uniform((0.4, 0.43, 0.82, 0.0), (0.5, 0.49, 1.02, 0.25))
    color = sample_wood_color(rng) if rng.random() < 0.6 else sample_fabric_color(rng)
    posts = [create_block(0.04, (0, 0.04), (seat, back), color, x=sign * (width / 2 - 0.02)) for sign in (-1, 1)]
    backrest = create_block(width - 0.08, (0.005, 0.035), (seat + gap, back), color)
    return FurniturePiece(
        [SceneItem("chair", [*_create_top_with_legs(width, width, seat, color), *posts, backrest])], width, width
    )


def create_table(rng: Generator) -> FurniturePiece:
    """With a chair at each end."""
    width, depth, height = rng.uniform((0.9, 0.7, 0.71), (1.4, 0.95, 0.78))
    items = [SceneItem("table", _create_top_with_legs(width, depth, height, sample_wood_color(rng)))]
    seat = create_chair(rng)
    for sign in (-1, 1):
        items += seat.place_at((sign * (width / 2 + 0.45), depth / 2, 0), sign * math.pi / 2 + rng.normal(0, 0.25))
    return FurniturePiece(items, width + 1.0, depth)


def create_bookshelf(rng: Generator) -> FurniturePiece:
    width, depth, height = rng.uniform((0.7, 0.28, 1.2), (1.2, 0.36, 2.0))
    color = sample_wood_color(rng)
    solids = [create_block(width, (0, 0.02), (0, height), color)]
    solids += [create_block(0.03, (0, depth + 0.005), (0, height), color, x=sign * width / 2) for sign in (-1, 1)]
    shelf_heights = np.linspace(0.05, height - 0.03, round(height / 0.36) + 1)
    solids += [
        create_block(width, (0, depth), (shelf_height, shelf_height + 0.03), color) for shelf_height in shelf_heights
    ]
    for shelf_height in shelf_heights[:-1] + 0.03:
        for x in np.arange(0.07 - width / 2, width / 2 - 0.05, 0.085):
            if rng.random() < 0.8:
                front, top = rng.uniform((0.17, 0.17), (0.26, 0.28))
                solids.append(
                    create_block(
                        0.075, (0.02, front), (shelf_height, shelf_height + top), sample_fabric_color(rng), x=x
                    )
                )
    return FurniturePiece([SceneItem("bookshelf", solids)], width + 0.03, depth)


def create_garbage_bin(rng: Generator) -> FurniturePiece:
    width, height = rng.uniform((0.26, 0.32), (0.38, 0.6))
    body = Solid((0, width / 2, height / 2), (width, width, height), sample_fabric_color(rng), intersect_cylinder)
    opening = Solid((0, width / 2, height), (width * 0.88, width * 0.88, 0.004), (0.08, 0.08, 0.08), intersect_cylinder)
    return FurniturePiece([SceneItem("garbage_bin", [body, opening])], width, width)


def create_picture(rng: Generator) -> FurniturePiece:
    width, height, bottom = rng.uniform((0.4, 0.35, 1.35), (0.9, 0.6, 1.55))
    frame = create_block(width, (0, 0.03), (bottom, bottom + height), sample_wood_color(rng))
    canvas = create_block(width - 0.08, (0, 0.034), (bottom + 0.04, bottom + height - 0.04), sample_fabric_color(rng))
    return FurniturePiece([SceneItem("picture", [frame, replace(canvas, grain=0.4)])], width, 0.03)


FLOOR_PIECES: tuple[Callable[[Generator], FurniturePiece], ...] = (
    create_bed, create_night_stand, create_dresser, create_sofa, create_chair, create_table, create_bookshelf,
    create_garbage_bin,
)  # fmt: skip
