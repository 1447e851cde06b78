"""One camera's part in cooperation: the payload that it shares, and its fusion with peers."""

from dataclasses import dataclass

import numpy as np

from yonod_ros.core.errors import InputError, summarize_error
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.geometry.transforms import compute_gravity_aligned_pose
from yonod_ros.core.result import Detection3D, Result
from yonod_ros.fusion.instances import convert_to_box_arrays, create_instances
from yonod_ros.fusion.learned_fusion import LearnedFusion, compile_learned_fusion
from yonod_ros.fusion.merging import fuse_instances, select_learned_peers, select_reported_objects
from yonod_ros.fusion.payload import InstanceMessage, serialize_payload
from yonod_ros.fusion.peers import FrameTimestamps, Peer, PeerObservation, remap_labels
from yonod_ros.inference.bundle import Bundle
from yonod_ros.messages.types import get_timestamp
from yonod_ros.pipeline.detection_selection import ScoreThresholds
from yonod_ros.pipeline.postprocessing import transform_detections
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.sensors.camera_transforms import TargetTransform
from yonod_ros.sensors.captured_frame import CapturedFrame


@dataclass(frozen=True)
class FusionRequest:
    """Everything that sharing and fusing one frame need, so that they read no state of the inference thread."""

    bundle: Bundle
    thresholds: ScoreThresholds
    classes: tuple[str, ...]
    image_size: Size
    stamp: float  # of the image; 0 if there is none
    camera: TargetTransform  # to the camera's own TF frame
    target: TargetTransform | None  # None if there are no peers, or TF lacks `target_frame`
    observations: tuple[PeerObservation, ...]
    learned_fusion: LearnedFusion | None


class PeerFusion:
    """Used on the inference thread, except for `Peer.receive_payload`."""

    def __init__(self, stream: StreamProcessor) -> None:
        self.peers = [Peer(name) for name in stream.pipeline.settings.peers]
        self.status_by_peer: dict[str, str] = {}
        self._stream = stream
        self._loaded: tuple[Bundle, LearnedFusion | Exception | None] | None = None
        self.load_learned_fusion()

    def has_active_peers(self, now: float) -> bool:
        return any(peer.is_active(now, self._stream.pipeline.settings.peer_timeout) for peer in self.peers)

    def load_learned_fusion(self) -> LearnedFusion | None:
        """Return the current model's fusion network. Call it after settings change, so that no frame waits for it."""
        pipeline = self._stream.pipeline
        if not self.peers or pipeline.settings.fusion != "learned":
            return None
        bundle = pipeline.detector.bundle
        if self._loaded is None or self._loaded[0] is not bundle:
            try:
                self._loaded = bundle, compile_learned_fusion(bundle)
            except Exception as error:  # OpenVINO has its own exception types
                self._loaded = bundle, error
        if isinstance(learned_fusion := self._loaded[1], Exception):
            self._stream.warnings.add_warning("late fusion is used", summarize_error(learned_fusion))
            return None
        return learned_fusion

    def create_request(self, captured_frame: CapturedFrame, now: float) -> FusionRequest:
        """Collect the peers' observations and the transforms for `captured_frame`, and update `status_by_peer`."""
        pipeline, transforms = self._stream.pipeline, self._stream.get_transforms(captured_frame)
        timestamps = FrameTimestamps(get_timestamp(captured_frame.header) or 0.0, captured_frame.arrival_time)
        learned_fusion, observations = self.load_learned_fusion(), {}
        for peer in self.peers:
            try:
                observations[peer.name] = peer.get_observation(
                    timestamps, now, pipeline.settings.peer_timeout, transforms
                )
            except InputError as error:
                self.status_by_peer[peer.name] = "ignored"
                self._stream.warnings.add_warning(f"peer {peer.name} is ignored", str(error))
        views = [observation.instances for observation in observations.values()]
        for name, view, is_learned in zip(
            observations, views, select_learned_peers(views, learned_fusion), strict=True
        ):
            details = f"{view.modality}, {len(view.objects)} instances, {view.age_s * 1000:.0f} ms old"
            self.status_by_peer[name] = f"{'learned' if is_learned else 'late'} fusion, {details}"
        return FusionRequest(
            pipeline.detector.bundle,
            pipeline.thresholds,
            pipeline.settings.classes,
            captured_frame.frame.size,
            timestamps.stamp,
            transforms.get_camera_target(),
            self._stream.lookup_target(captured_frame) if self.peers else None,
            tuple(observations.values()),
            learned_fusion,
        )


def create_payload(request: FusionRequest, result: Result) -> bytes:
    """Return the `instances` payload for `result`, which has its 3D boxes."""
    instances = create_instances(result, request.image_size, request.bundle)
    pose = request.camera.target_from_optical @ compute_gravity_aligned_pose(result.up)
    return serialize_payload(InstanceMessage(instances, request.stamp, request.camera.frame_id, pose))


def fuse_detections(request: FusionRequest, result: Result, target_from_optical: np.ndarray) -> list[Detection3D]:
    """Fuse `result` with the peers in `request`. Return the objects, best first, in the target frame."""
    if not request.observations:
        return transform_detections(result.detections, target_from_optical)
    largest = max(request.observations, key=lambda observation: len(observation.instances.objects))
    up = result.up or tuple(largest.optical_from_peer[:3, 2].tolist())  # a camera without depth may have no up
    pose, labels = compute_gravity_aligned_pose(up), request.bundle.spec.labels
    peers = [remap_labels(view, labels).apply_transform(pose.T @ transform) for view, transform in request.observations]
    objects = fuse_instances(
        create_instances(result, request.image_size, request.bundle), peers, request.learned_fusion
    )
    ego_ids = [detection.id for detection in result.detections if detection.box_3d]
    ego_objects = convert_to_box_arrays(result.detections, up)
    objects, ids = select_reported_objects(objects, ego_objects, ego_ids, request.thresholds, request.classes)
    boxes = objects.to_boxes_3d(target_from_optical @ pose)
    return list(map(Detection3D, objects.labels.tolist(), objects.scores.tolist(), ids, boxes))
