"""Renders simple solids to color, depth and the boxes of what is visible."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Intrinsics, Size, Vector, compute_ray_grid
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.labeled_frame import LabeledFrame

# Takes a ray origin (3,) and directions (3, H, W) in the frame where the shape spans -1..1.
# Gives the distance along each ray, infinite for a miss, and outward normals (3, H, W).
type Shape = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

CUBE_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
NEAR_PLANE_M = 0.05
MIN_VISIBLE_IMAGE_FRACTION = 0.001  # of the image; a smaller sliver gets no box
TEXTURE_NOISE = np.random.default_rng(0).uniform(-1, 1, 4096).astype(np.float32)


def intersect_cuboid(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Seen from the inside, a cuboid is a room."""
    inverse = 1 / rays
    middle, half_span = -origin[:, None, None] * inverse, np.abs(inverse)
    exits = middle + half_span
    last = exits.min(0)
    if np.abs(origin).max() < 1:
        return last, -np.sign(rays) * (exits == last)
    entries = middle - half_span
    first = entries.max(0)
    return np.where(first <= last, first, np.inf), -np.sign(rays) * (entries == first)


def intersect_ellipsoid(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, _ = _intersect_unit_ball(origin, rays)
    return np.where(np.isnan(first), np.inf, first), origin[:, None, None] + first * rays


def intersect_cylinder(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cylinder's axis is z."""
    side_first, side_last = _intersect_unit_ball(origin[:2], rays[:2])
    middle, half_span = -origin[2] / rays[2], np.abs(1 / rays[2])
    first = np.maximum(side_first, middle - half_span)
    on_side = first == side_first
    normals = (origin[:, None, None] + first * rays) * np.stack([on_side, on_side, ~on_side])
    return np.where(first <= np.minimum(side_last, middle + half_span), first, np.inf), normals


def _intersect_unit_ball(origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where `rays` enter and leave the unit ball or disc, or NaN for a miss."""
    square = (rays * rays).sum(0)
    middle = -(origin[:, None, None] * rays).sum(0) / square
    half_span = np.sqrt(middle * middle - (origin @ origin - 1) / square)
    return middle - half_span, middle + half_span


@dataclass(frozen=True)
class Solid:
    center: Vector
    size: Vector
    color: Vector  # 0..1
    shape: Shape = intersect_cuboid
    grain: float = 0.03  # contrast of the surface's pattern


@dataclass(frozen=True)
class SceneItem:
    """Solids that form one object. An item without a label is scenery."""

    label: str | None
    solids: Sequence[Solid]
    position: Vector = (0.0, 0.0, 0.0)
    yaw: float = 0.0


@dataclass(frozen=True)
class VirtualCamera:
    position: Vector
    target: Vector  # the point in the middle of the view
    size: Size = (640, 480)
    field_of_view_deg: float = 63.0  # horizontal

    @property
    def intrinsics(self) -> Intrinsics:
        focal = self.size[0] / 2 / math.tan(math.radians(self.field_of_view_deg) / 2)
        return Intrinsics(focal, focal, (self.size[0] - 1) / 2, (self.size[1] - 1) / 2)

    @property
    def rotation(self) -> np.ndarray:
        """From the optical frame to the world."""
        forward = np.subtract(self.target, self.position)
        right = np.cross(forward, (0, 0, 1))
        axes = np.stack([right, np.cross(forward, right), forward], 1)
        return axes / np.linalg.norm(axes, axis=0)


@dataclass(frozen=True)
class Rendering(LabeledFrame):
    items: tuple[SceneItem, ...]  # one for each box
    camera: VirtualCamera


def compute_item_bounds(item: SceneItem) -> tuple[np.ndarray, np.ndarray]:
    """Return the center of the 3D box of `item` in the world, and its size along its own axes, in meters."""
    corners = np.concatenate([solid.center + CUBE_CORNERS * solid.size / 2 for solid in item.solids])
    low, high = corners.min(0), corners.max(0)
    return create_yaw_matrix(item.yaw) @ (low + high) / 2 + item.position, high - low


def render_scene(items: Sequence[SceneItem], camera: VirtualCamera, light_position: Vector) -> Rendering:
    """Render `items` through `camera`, lit by one lamp at `light_position` in the world."""
    rotation, (width, height) = camera.rotation, camera.size
    ray_x, ray_y = compute_ray_grid(camera.intrinsics, camera.size)
    rays = _transform_vectors(rotation, np.stack(np.broadcast_arrays(ray_x, ray_y, np.float32(1))))
    depth = np.full((height, width), np.inf, np.float32)
    normals = np.zeros((3, height, width), np.float32)
    solid_indices = np.zeros((height, width), np.intp)
    solids = [(index, solid) for index, item in enumerate(items) for solid in item.solids]

    for solid_index, (index, solid) in enumerate(solids):
        item_rotation = create_yaw_matrix(items[index].yaw)
        axes = item_rotation * np.divide(solid.size, 2)
        offset = item_rotation @ solid.center + items[index].position - camera.position
        if (window := _compute_pixel_window((CUBE_CORNERS @ axes.T + offset) @ rotation, camera)) is None:
            continue
        rows, columns = window
        to_unit = np.linalg.inv(axes)
        with np.errstate(divide="ignore", invalid="ignore"):
            origin = (to_unit @ -offset).astype(np.float32)
            distance, unit_normals = solid.shape(origin, _transform_vectors(to_unit, rays[:, rows, columns]))
            nearer = (distance > NEAR_PLANE_M) & (distance < depth[window])
            np.copyto(normals[:, rows, columns], _transform_vectors(to_unit.T, unit_normals), where=nearer)
        np.copyto(depth[window], distance, where=nearer)
        np.copyto(solid_indices[window], solid_index, where=nearer)

    depth[np.isinf(depth)] = 0
    points = rays * depth + np.array(camera.position, np.float32)[:, None, None]
    rgb = _shade_pixels([solid for _, solid in solids], solid_indices, points, normals, light_position)
    item_indices = np.where(depth > 0, np.array([index for index, _ in solids])[solid_indices], -1)
    boxes, visible = _compute_visible_boxes(items, item_indices)
    frame = Frame(rgb, depth, camera.intrinsics, up=rotation[2].tolist())
    return Rendering(frame, boxes, tuple(str(item.label) for item in visible), visible, camera)


def _transform_vectors(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,jhw->ihw", matrix.astype(np.float32), vectors)


def _compute_pixel_window(corners: np.ndarray, camera: VirtualCamera) -> tuple[slice, slice] | None:
    """Return the rows and columns that can show a solid, given its bounding `corners` in the optical frame."""
    front, behind = corners[corners[:, 2] > NEAR_PLANE_M], corners[corners[:, 2] <= NEAR_PLANE_M]
    if not len(front):
        return None
    start, end = front[:, None], behind[None, :]
    near_plane_points = start + (end - start) * (NEAR_PLANE_M - start[..., 2:]) / (end - start)[..., 2:]
    projected = np.concatenate([front, near_plane_points.reshape(-1, 3)]) @ camera.intrinsics.to_matrix().T
    pixels = projected[:, :2] / projected[:, 2:]
    (left, top), (right, bottom) = np.clip([pixels.min(0), pixels.max(0) + 2], 0, camera.size).astype(int)
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _shade_pixels(
    solids: list[Solid], solid_indices: np.ndarray, points: np.ndarray, normals: np.ndarray, light_position: Vector
) -> np.ndarray:
    to_light = np.array(light_position, np.float32)[:, None, None] - points
    lengths = np.sqrt((to_light * to_light).sum(0) * (normals * normals).sum(0))
    brightness = 0.62 + 0.42 * (normals * to_light).sum(0) / np.maximum(lengths, 1e-9)
    # The odd offset keeps flat faces from lying on a cell's boundary, where the pattern would flicker.
    x, y, z = (points * 25 + 1000.371).astype(np.int32)
    pattern = TEXTURE_NOISE[(x * 73 + y * 419 + z * 1531) & (len(TEXTURE_NOISE) - 1)]
    brightness *= 1 + pattern * np.array([solid.grain for solid in solids], np.float32)[solid_indices]
    colors = np.array([solid.color for solid in solids], np.float32).take(solid_indices, axis=0)
    return np.minimum(colors * (brightness * 255)[..., None], 255).astype(np.uint8)


def _compute_visible_boxes(
    items: Sequence[SceneItem], item_indices: np.ndarray
) -> tuple[np.ndarray, tuple[SceneItem, ...]]:
    areas = np.bincount(item_indices.ravel() + 1, minlength=len(items) + 1)[1:]
    boxes, visible = [], []
    for index, item in enumerate(items):
        if item.label and areas[index] >= MIN_VISIBLE_IMAGE_FRACTION * item_indices.size:
            mask = item_indices == index
            columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
            boxes.append((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
            visible.append(item)
    return np.array(boxes, np.float32).reshape(-1, 4), tuple(visible)
