import math

import cv2
import numpy as np
import pytest
import torch

from test_support.encoding import encode_as_paper
from yonod_ros import Frame, Modality
from yonod_ros.core.geometry.camera import Intrinsics, compute_ray_grid
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.data.simulation.raycast import SceneItem, Solid, VirtualCamera, render_scene
from yonod_ros.encoding.dhs import encode_dhs
from yonod_ros.encoding.encoder import Encoder, convert_to_array

GRAY = (0.5, 0.5, 0.5)
FLOOR = Solid((0, 0, -0.5), (60, 60, 1), GRAY)
TILTS = [0, 10, 25, 45]
CAMERA_HEIGHT_M = 1.2


def render_solids(solids, tilt_deg, size=(160, 120)):
    """From CAMERA_HEIGHT_M above the floor, looking along +y."""
    camera = VirtualCamera((0, 0, CAMERA_HEIGHT_M), (0, 1, CAMERA_HEIGHT_M - math.tan(math.radians(tilt_deg))), size)
    frame = render_scene([SceneItem(None, solids)], camera, (0, 0, 2)).frame
    rays = np.stack(np.broadcast_arrays(*compute_ray_grid(frame.intrinsics, frame.size), 1), -1)
    return frame, rays * frame.depth[..., None] @ camera.rotation.T + camera.position


def erode_vertically(mask):
    """Pixels whose upper and lower neighbors are in the mask too."""
    return cv2.erode(mask.astype(np.uint8), np.ones((3, 1)), borderValue=0) > 0


def compute_reference_dhs(depth, camera, up):
    """One pixel at a time, in float64."""
    image = np.full((*depth.shape, 3), 255)

    def unproject_pixel(row, column):
        return depth[row, column] * np.array([(column - camera.cx) / camera.fx, (row - camera.cy) / camera.fy, 1])

    for row, column in zip(*np.nonzero(depth), strict=True):
        point = unproject_pixel(row, column)
        values = [np.linalg.norm(point) / 8, (point @ up + 2) / 4, 1]
        if 0 < row < len(depth) - 1 and depth[row - 1, column] and depth[row + 1, column]:
            forward, backward = unproject_pixel(row + 1, column) - point, point - unproject_pixel(row - 1, column)
            angle = math.degrees(math.acos(forward @ up / np.linalg.norm(forward)))
            values[2] = ((-angle if forward @ backward < 0 else angle) + 180) / 360
        image[row, column] = np.rint(np.clip(values, 0, 1) * 255)
    return image


@pytest.mark.parametrize("tilt", TILTS)
def test_dhs_encodes_floor_as_horizontal_at_camera_height(tilt):
    frame, world = render_solids([FLOOR], tilt)
    image, floor = encode_as_paper(frame), erode_vertically(frame.depth > 0)
    assert floor.sum() > 5000
    assert set(image[floor, 1]) == {round((2 - CAMERA_HEIGHT_M) / 4 * 255)}
    assert set(image[floor, 2]) == {191}
    ranges = np.linalg.norm(world - (0, 0, CAMERA_HEIGHT_M), axis=-1)
    assert np.abs(image[floor, 0] - np.minimum(ranges[floor] / 8, 1) * 255).max() <= 0.501


@pytest.mark.parametrize("tilt", TILTS)
def test_dhs_encodes_wall_as_vertical(tilt):
    frame, world = render_solids([FLOOR, Solid((0, 2, 2), (60, 1, 8), GRAY)], tilt)
    image, wall = encode_as_paper(frame), erode_vertically(world[..., 2] > 0.001)
    assert np.abs(image[wall, 1] - (world[wall, 2] - CAMERA_HEIGHT_M + 2) / 4 * 255).max() <= 0.501
    # Away from the middle, a tilted camera's column crosses the wall at a slant.
    assert set(image[:, 79:81, 2][wall[:, 79:81]]) == {255}
    assert image[wall, 2].min() >= 235


@pytest.mark.parametrize("tilt", TILTS[1:])
def test_dhs_distinguishes_tread_from_riser_of_step(tilt):
    frame, world = render_solids([FLOOR, Solid((0, 2.1, 0.3), (60, 2, 0.6), GRAY)], tilt)
    image, height = encode_as_paper(frame)[:, 80], world[:, 80, 2:]
    tread, riser = (
        erode_vertically(np.abs(height - 0.6) < 1e-3)[:, 0],
        erode_vertically((height > 1e-3) & (height < 0.599))[:, 0],
    )
    assert {tuple(pixel) for pixel in image[tread, 1:]} == {(round((0.6 - CAMERA_HEIGHT_M + 2) / 4 * 255), 191)}
    assert set(image[riser, 2]) == {255}


def test_dhs_angle_is_negative_where_column_reverses_under_table():
    frame, _ = render_solids([FLOOR, Solid((0, 2, 0.7), (60, 1, 0.001), GRAY)], 25)
    angles = encode_as_paper(frame)[:, 80, 2]
    edge = np.argmax(np.diff(frame.depth[20:, 80])) + 20
    assert list(np.flatnonzero(angles < 128)) == [edge, edge + 1]


def test_dhs_matches_reference_formula_on_noisy_depth_with_holes():
    rng = np.random.default_rng(0)
    depth = (rng.uniform(0.4, 9, (30, 40)) * (rng.random((30, 40)) > 0.2)).astype(np.float32)
    frame = Frame(None, depth, (45, 50, 19.2, 14.7), up=(0.1, -0.9, -0.3))
    difference = np.abs(encode_as_paper(frame) - compute_reference_dhs(depth.astype(float), frame.intrinsics, frame.up))
    assert difference.max() <= 1
    assert (difference > 0).mean() < 0.002


def test_dhs_of_batch_equals_dhs_of_each_frame():
    depth, up = torch.rand(2, 12, 16) + 1, torch.tensor([[0, -1.0, 0], [0, -0.6, -0.8]])
    rays = tuple(map(torch.from_numpy, compute_ray_grid(Intrinsics(20, 20, 8, 6), (16, 12))))
    assert torch.equal(
        encode_dhs(depth, rays, up), torch.cat([encode_dhs(depth[[index]], rays, up[[index]]) for index in range(2)])
    )


def encode_shaded(frame):
    return (
        convert_to_array(Encoder(EncodingConfig(shaded=True, angle_step=2)).encode_frame(frame, Modality.DHS)[0]) / 255
    )


@pytest.mark.parametrize("tilt", [10, 25])
def test_shaded_dhs_brightens_floor_and_foreground_and_preserves_range_and_height(tilt):
    wall, post = Solid((0, 3.5, 1), (20, 1, 6), GRAY), Solid((0, 1.8, 1), (0.03, 0.03, 2), GRAY)
    frame, points = render_solids([FLOOR, wall, post], tilt, (640, 480))
    red, green, shading = encode_shaded(frame).transpose(2, 0, 1)
    _, y, z = points.transpose(2, 0, 1)
    assert np.median(shading[y > 2.99]) == pytest.approx(0.45, abs=0.08)
    assert np.median(shading[z < 0.001]) == pytest.approx(0.65, abs=0.08)
    assert np.median(shading[(y < 2) & (z > 0.6)]) > 0.75
    unclipped = (shading < 1) & (np.minimum(green, shading) > 0)
    assert (
        np.abs(8 * (2 * red - shading) - np.linalg.norm(points - (0, 0, CAMERA_HEIGHT_M), axis=2))[unclipped].max()
        < 0.05
    )
    assert np.abs(5 * (green - 0.3 - shading / 2) + CAMERA_HEIGHT_M - z)[unclipped].max() < 0.02


@pytest.mark.parametrize("shape", [(60, 80), (3, 5), (1, 1)])
def test_shaded_dhs_saturates_holes_without_changing_neighbors(shape):
    depth = np.full(shape, 2, np.float32)
    depth[20:40, 30:50] = depth[1:2, 1:2] = 0
    image = encode_shaded(Frame(None, depth, (50, 50, 0, 0)))
    assert (image[depth == 0] == 1).all()
    assert image[depth > 0][:, 2] == pytest.approx(0.45, abs=0.005)
