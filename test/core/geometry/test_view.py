"""The mapping between a source frame and the network's view of it."""

import numpy as np
import pytest

from test_support.frames import rotate_frame
from yonod_ros import Frame
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, compute_ray_grid
from yonod_ros.core.geometry.projection import distort_rays
from yonod_ros.core.geometry.view import create_view

BARREL = DistortionModel((-0.05, 0.002, 0.004, -0.003, 0.0))
AZURE_KINECT_WIDE = DistortionModel((5.0, 3.2, 6e-5, -4e-5, 0.16, 5.33, 4.85, 0.86))


def create_plane_frame(focal_length, distortion=None):
    """Return a frame of the plane x + 2 y + 8 z = 16, with other focal lengths in x and y, and an offset center."""
    intrinsics = Intrinsics(focal_length, focal_length * 1.02, 83, 55)
    ray_x, ray_y = compute_ray_grid(intrinsics, (160, 120), distortion)
    rgb = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    return Frame(rgb, 16 / (ray_x + 2 * ray_y + 8).clip(0.1), intrinsics, (0, -1, 0), distortion=distortion)


def test_upright_frame_with_ordinary_lens_has_no_view():
    assert create_view(create_plane_frame(130), 0) is None
    assert create_view(create_plane_frame(85), 360) is None


def test_focal_length_in_millimeters_is_not_taken_for_wide_lens():
    assert create_view(create_plane_frame(3), 0) is None


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_quarter_turn_is_undone_exactly(quarter_turns):
    frame = create_plane_frame(130)
    turned = rotate_frame(frame, quarter_turns)
    view = create_view(turned, 90 * quarter_turns)
    upright = view.transform_frame(turned)
    assert np.array_equal(upright.rgb, frame.rgb)
    assert np.array_equal(upright.depth, frame.depth)
    assert (upright.intrinsics, upright.up) == (pytest.approx(frame.intrinsics), pytest.approx(frame.up))
    mask = np.zeros((120, 160), np.uint8)
    mask[10:50, 20:90] = 1
    rows, columns = np.nonzero(view.map_image_to_source(mask))
    assert np.array_equal(view.map_image_to_source(mask), np.rot90(mask, -quarter_turns))
    [box] = view.map_boxes_to_source(np.array([[20.0, 10, 90, 50]]))
    assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(
    ("focal_length", "distortion", "roll_deg"),
    [(130, None, 35), (130, BARREL, 90), (130, BARREL, 200), (46, None, 0), (60, BARREL, 300)],
)
def test_view_shows_same_points_as_source(focal_length, distortion, roll_deg):
    frame = create_plane_frame(focal_length, distortion)
    view = create_view(frame, roll_deg)
    upright = view.transform_frame(frame)
    ray_x, ray_y = compute_ray_grid(upright.intrinsics, upright.size, upright.distortion)
    points = np.stack([ray_x * upright.depth, ray_y * upright.depth, upright.depth], -1)[upright.depth > 0]
    errors = np.abs(points @ view.source_from_view[:3, :3].T @ (1, 2, 8) - 16)
    assert len(errors) > 0.4 * upright.depth.size
    assert np.percentile(errors, 99) < 6 / focal_length
    assert np.percentile(np.abs(view.map_image_to_source(upright.depth) - frame.depth), 90) < 0.02


def test_wide_view_keeps_center_at_source_resolution_in_fewer_pixels():
    frame = create_plane_frame(46)
    camera = create_view(frame, 0).camera
    assert camera.intrinsics.fx == 46
    assert camera.size[0] == pytest.approx(46 * np.radians(120), abs=2)


def test_undistortion_converges_on_wide_lens():
    intrinsics = Intrinsics(126, 126, 128, 128)
    x, y = distort_rays(*compute_ray_grid(intrinsics, (256, 256), AZURE_KINECT_WIDE), AZURE_KINECT_WIDE)
    rows, columns = np.indices((256, 256))
    assert np.hypot(x * 126 + 128 - columns, y * 126 + 128 - rows).max() < 0.1
