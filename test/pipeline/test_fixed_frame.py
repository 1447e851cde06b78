"""What the camera's pose adds: velocities, tracking through large movements, and a remembered floor."""

import numpy as np
import pytest

from test_support.tours import create_pose
from yonod_ros import Detection, Frame, InputError, Modality
from yonod_ros.core.result import Box3D
from yonod_ros.data.simulation.raycast import VirtualCamera
from yonod_ros.pipeline.floor_tracking import FloorTracker
from yonod_ros.pipeline.point_segmentation import FloorMeasurement
from yonod_ros.pipeline.postprocessing import transform_detections
from yonod_ros.pipeline.tracking import Tracker
from yonod_ros.pipeline.velocity import VelocityEstimator

WALL = np.full((48, 64), 3.0)


def create_frame(stamp, x=0.0, z=1.0):
    """The camera looks along y."""
    return Frame(None, WALL, (50, 50, 31.5, 23.5), stamp=stamp, pose=create_pose(VirtualCamera((x, 0, z), (x, 1, z))))


def test_moving_objects_get_velocity_and_camera_motion_gives_none():
    estimator, rng = VelocityEstimator(), np.random.default_rng(0)
    for seconds in np.arange(0, 1, 0.1):
        frame, detections = create_frame(1 + seconds, x=0.5 * seconds), []
        for label, speed in (("person", -1.0), ("cart", 0.8), ("table", 0.0)):
            position = np.array([speed * seconds, 2, 0.5]) + rng.normal(0, 0.02, 3)
            box = Box3D(tuple(position), (1, 1, 1), tuple(map(tuple, np.eye(3))), (0,) * 6)
            detections.append(
                Detection(label, 0.9, (0, 0, 1, 1), label, box.apply_transform(np.linalg.inv(frame.pose)))
            )
        detections = estimator.add_velocities(frame, detections)
    person, cart, table = transform_detections(detections, frame.pose)
    assert (person.velocity, cart.velocity) == (pytest.approx((-1, 0, 0), abs=0.1), pytest.approx((0.8, 0, 0), abs=0.1))
    assert table.velocity is None
    assert ["velocity" in detection.to_json() for detection in detections] == [True, True, False]


@pytest.mark.parametrize(("rate_hz", "jump_m"), [(1.5, 0.0), (15, 0.6)])
def test_velocity_is_right_at_low_rate_and_across_localization_jump(rate_hz, jump_m):
    estimator, velocities = VelocityEstimator(), []
    for index in range(30):
        frame = create_frame(1 + index / rate_hz, x=jump_m * (index >= 15))
        box = Box3D((0.5 * index / rate_hz, 0, 2), (1, 1, 1), tuple(map(tuple, np.eye(3))), (0,) * 6)
        velocities.append(
            estimator.add_velocities(frame, [Detection("person", 0.9, (0, 0, 1, 1), "1", box)])[0].velocity
        )
    velocities = list(filter(None, velocities))
    assert len(velocities) > 20
    assert np.array(velocities) == pytest.approx(np.tile((0.5, 0, 0), (len(velocities), 1)))


def test_pose_keeps_ids_where_image_shows_no_motion():
    tracker, ids = Tracker(), []
    for stamp, x in ((1.0, 0.0), (1.5, 0.9)):
        detections = [Detection("chair", 0.9, (left - x * 50 / 3, 20, left + 8 - x * 50 / 3, 30)) for left in (25, 40)]
        ids.append(
            [detection.id for detection in tracker.assign_ids(create_frame(stamp, x), Modality.DHS, detections, 2)]
        )
    assert ids == [["1", "2"]] * 2


def test_floor_is_remembered_until_points_lie_below_it():
    tracker = FloorTracker()
    assert tracker.update_floor(create_frame(1), FloorMeasurement(-1.0, -0.85)) == -1
    assert tracker.update_floor(create_frame(9, z=1.4), FloorMeasurement(None, -0.3)) == pytest.approx(-1.4)
    assert tracker.update_floor(create_frame(10), FloorMeasurement(-0.3, -0.15)) == -1
    assert tracker.update_floor(create_frame(11), FloorMeasurement(None, -1.5)) is None


@pytest.mark.parametrize("pose", [np.eye(3), np.zeros((4, 4)), np.full((4, 4), np.nan)])
def test_invalid_pose_is_refused(pose):
    with pytest.raises(InputError, match="rigid transform"):
        Frame(None, WALL, (50, 50, 32, 24), pose=pose)
