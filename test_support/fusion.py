"""Instances and payloads for tests of fusion."""

import numpy as np

from yonod_ros import Modality
from yonod_ros.core.geometry.transforms import compute_gravity_aligned_pose
from yonod_ros.fusion.instances import BoxArrays3D, Instances
from yonod_ros.fusion.payload import InstanceMessage
from yonod_ros.fusion.peer_fusion import FusionRequest
from yonod_ros.fusion.peers import PeerObservation
from yonod_ros.sensors.camera_transforms import TargetTransform


def create_cubes(*rows):
    """Return boxes from `rows`, each a label, a score and the x of a cube of 1 m."""
    boxes = np.reshape([(x, 3, 0, 1, 1, 1, 0) for *_, x in rows], (-1, 7)).astype(np.float32)
    scores = np.array([score for _, score, _ in rows], np.float32)
    return BoxArrays3D(np.array([row[0] for row in rows], str), scores, boxes, np.full((len(rows), 4), 0.1, np.float32))


def create_instance_message(cubes, feature_count=3, stamp=10.0, frame_id="wall"):
    features = np.random.default_rng(0).uniform(-12, 6, (len(cubes), feature_count)).astype(np.float32)
    return InstanceMessage(
        Instances(cubes, features, Modality.DHS, b"12345678"),
        stamp,
        frame_id,
        compute_gravity_aligned_pose((0, -0.8, -0.6)),
    )


def get_camera_pose(view):
    return np.vstack([np.column_stack([view.camera.rotation, view.camera.position]), (0, 0, 0, 1)])


def create_fusion_request(pipeline, image_size, *, stamp=0.0, frame_id="robot", observations=(), learned_fusion=None):
    """Return the request that `PeerFusion` would create for one frame of `pipeline`."""
    bundle, classes, camera = pipeline.detector.bundle, pipeline.settings.classes, TargetTransform(frame_id, np.eye(4))
    peers = tuple(PeerObservation(*observation) for observation in observations)
    return FusionRequest(bundle, pipeline.thresholds, classes, image_size, stamp, camera, camera, peers, learned_fusion)
