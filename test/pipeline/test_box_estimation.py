"""The accuracy of 3D boxes."""

import itertools
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from test_support.frames import compute_angle_degrees
from test_support.ground_truth_3d import (
    compute_center_errors,
    compute_median_depth_centers,
    create_simulated_case,
    estimate_centers,
)
from yonod_ros import Detection, Frame
from yonod_ros.core.geometry.camera import DistortionModel
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.data.simulation.random_rooms import create_empty_room
from yonod_ros.data.simulation.raycast import SceneItem, Solid, VirtualCamera, render_scene
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d

GRAY = (0.5, 0.5, 0.5)


def create_cuboid(label, position, size, yaw=0.0):
    return SceneItem(label, [Solid((0, 0, size[2] / 2), size, GRAY)], (*position, 0), yaw)


def render_case(*items):
    camera = VirtualCamera((0, 2.5, 1.4), (0, 0, 0.4), (320, 240))
    return create_simulated_case(render_scene([create_empty_room((6, 6, 2.6), GRAY, GRAY), *items], camera, (0, 1, 2)))


def test_centers_beat_median_depth_and_improve_with_size_priors():
    cases = [create_simulated_case(render_bedroom_view(view_index, (320, 240))) for view_index in range(0, 60, 12)]
    methods = (estimate_centers, lambda *case: estimate_centers(*case, size_priors={}), compute_median_depth_centers)
    with_priors, without_priors, median = (np.median(compute_center_errors(cases, method)) for method in methods)
    assert with_priors < min(0.15, without_priors, median / 2)


@pytest.mark.parametrize("yaw_deg", [-60, -20, 25, 50])
def test_unknown_class_gets_upright_box_with_object_yaw_and_size(yaw_deg):
    case = render_case(create_cuboid("crate", (0, 0), (1.0, 0.5, 0.6), math.radians(yaw_deg)))
    box = estimate_boxes_3d(case.frame, case.detections)[0].box_3d
    length, _, up = np.transpose(box.rotation)
    assert compute_angle_degrees(up, case.frame.up) < 0.1
    assert min(compute_angle_degrees(length, case.headings[0]), compute_angle_degrees(-length, case.headings[0])) < 4
    assert np.linalg.det(box.rotation) == pytest.approx(1, abs=1e-4)
    assert (*box.size, *box.center) == pytest.approx((1.0, 0.5, 0.6, *case.centers[0]), abs=0.12)


def test_occluder_and_background_are_excluded():
    pole, screen = create_cuboid(None, (0, 1.2), (0.15, 0.15, 2.4)), create_cuboid(None, (0, -1.5), (4, 0.1, 2))
    case = render_case(create_cuboid("dresser", (0, 0), (1.1, 0.5, 1.1)), pole, screen)
    assert compute_center_errors([case]) < 0.12


def test_sparse_depth_gives_no_box_for_that_object_only():
    case = render_case(
        create_cuboid("dresser", (-0.8, 0), (0.8, 0.5, 1.1)), create_cuboid("chair", (0.8, 0), (0.5, 0.5, 0.9))
    )
    left, top, right, bottom = map(round, case.detections[0].box)
    sparse_samples = case.frame.depth[top:bottom:9, left:right:9].copy()
    case.frame.depth[top:bottom, left:right] = 0
    case.frame.depth[top:bottom:9, left:right:9] = sparse_samples
    assert [detection.box_3d is None for detection in estimate_boxes_3d(case.frame, case.detections)] == [True, False]


def test_coarser_grid_or_distortion_gives_same_box():
    case = render_case(create_cuboid("dresser", (0.5, 0), (1.1, 0.5, 1.1), 0.4))
    depth, camera, up = case.frame.depth, case.frame.intrinsics, case.frame.up
    for frame in (
        Frame(None, depth[1::3, 1::3][:, :106], camera, up, size=(318, 240)),
        Frame(None, depth, camera, up, distortion=DistortionModel((1e-4, 0, 0, 0))),
    ):
        assert compute_center_errors([case._replace(frame=frame)]) < 0.08


def test_boxes_are_finite_for_any_depth_and_detections():
    box_count = 0
    for seed, up in itertools.product(range(20), [(0, -1, 0), (0, 0, -1), (0, 0, 1), (1, 0, 0), (0.3, -0.8, -0.5)]):
        rng = np.random.default_rng(seed)
        shape = rng.integers(1, 60, 2)
        depth = rng.choice([0, 1e-6, 0.5, 2, 65, np.nan, np.inf], shape, p=rng.dirichlet([0.3] * 7))
        corners = np.sort(rng.uniform(-0.3, 1.3, (4, 2, 2)).clip(0, 1) * shape[::-1], 1).reshape(4, 4)
        labels = ("bed", "lamp", "?", "Chair")
        detections = [Detection(label, 1, tuple(box)) for label, box in zip(labels, corners, strict=True)]
        with np.errstate(all="raise", under="ignore"):
            detections = estimate_boxes_3d(Frame(None, depth, (40, 40, 0, 0), up), detections)
        for box in filter(None, (detection.box_3d for detection in detections)):
            box_count += 1
            assert np.isfinite([*box.center, *box.orientation, *box.covariance.ravel()]).all()
            assert min(box.size) > 0 < np.linalg.eigvalsh(box.covariance).min()
    assert box_count >= 100


def test_apply_transform_rotates_pose_and_covariance_but_not_size():
    case = render_case(create_cuboid("dresser", (0, 0), (1.1, 0.5, 1.1)))
    box, target_from_source = estimate_boxes_3d(case.frame, case.detections)[0].box_3d, np.eye(4)
    target_from_source[:3] = np.c_[rotation := Rotation.from_euler("xyz", (1, 0.3, 2)).as_matrix(), (1, 2, 3)]
    transformed_box = box.apply_transform(target_from_source)
    assert (transformed_box.size, transformed_box.center) == (
        box.size,
        pytest.approx(rotation @ box.center + (1, 2, 3)),
    )
    assert transformed_box.covariance[:3, :3] == pytest.approx(rotation @ box.covariance[:3, :3] @ rotation.T)
    assert Rotation.from_quat(transformed_box.orientation).as_matrix() == pytest.approx(
        rotation @ box.rotation, abs=1e-5
    )
