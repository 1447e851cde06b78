"""The stage after 2D detection, which the node runs on a second thread: depth registration and 3D boxes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.geometry.transforms import compute_gravity_alignment
from yonod_ros.core.geometry.view import View, create_view
from yonod_ros.core.result import Detection, Detection3D, Result
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d
from yonod_ros.pipeline.floor_tracking import FloorTracker
from yonod_ros.pipeline.point_segmentation import measure_floor
from yonod_ros.pipeline.roll import select_quarter_turn
from yonod_ros.pipeline.upright_detection import replace_boxes, stack_boxes
from yonod_ros.pipeline.velocity import VelocityEstimator
from yonod_ros.sensors.camera_transforms import TargetTransform
from yonod_ros.sensors.captured_frame import CapturedFrame, UnregisteredDepth
from yonod_ros.sensors.config import GravityConfig
from yonod_ros.sensors.gravity import GravityResolver


@dataclass(frozen=True)
class FrameResult:
    """A captured frame with its result."""

    captured_frame: CapturedFrame
    result: Result
    latency_s: float  # from the start of frame assembly to the 2D boxes
    time: float  # of the 2D boxes, on the caller's clock
    rate_hz: float = 0.0  # of the last few results; 0 until it is known
    target_transform: TargetTransform | None = None  # None unless there are 3D boxes to publish, if only an empty list
    depth_frame: Frame | None = None  # from which the 3D boxes were estimated, with its pose in `map_frame`

    @property
    def intrinsics(self) -> Intrinsics | None:
        """Those of the image, if it has 3D boxes."""
        return self.depth_frame.intrinsics if self.depth_frame else None

    @property
    def detections_3d(self) -> list[Detection3D]:
        """The detections that have a 3D box, in the frame of `target_transform`."""
        if self.target_transform is None:
            return []
        return transform_detections(self.result.detections, self.target_transform.target_from_optical)


class BoxOptions(NamedTuple):
    """What 3D box estimation needs apart from the frame."""

    gravity_resolver: GravityResolver
    gravity_config: GravityConfig
    floor_tracker: FloorTracker
    velocity_estimator: VelocityEstimator
    max_box_count: int  # low-score detections get boxes too, until this many have been attempted in total


@dataclass(frozen=True)
class PostprocessRequest:
    """Everything that `postprocess_frame` needs, so that it reads no state of the inference thread."""

    frame_result: FrameResult
    box_options: BoxOptions | None = None  # None if 3D boxes are disabled, or there is no depth
    depth: UnregisteredDepth | None = None  # for a frame that was detected in color alone
    target_transform: TargetTransform | None = None
    pose: np.ndarray | None = None  # (4, 4), from the optical frame to `map_frame`


def postprocess_frame(request: PostprocessRequest) -> FrameResult:
    """Return the result in `request` with its 3D boxes."""
    frame_result, frame = request.frame_result, request.frame_result.captured_frame.frame
    if request.box_options is None:
        return frame_result
    if request.depth:
        frame = request.depth.create_frame(frame.stamp or 0.0)
    frame = frame.replace_pose(request.pose)
    result = add_boxes_3d(frame, frame_result.result, request.box_options)
    return replace(frame_result, result=result, target_transform=request.target_transform, depth_frame=frame)


def add_boxes_3d(frame: Frame, result: Result, options: BoxOptions) -> Result:
    """Return `result` with 3D boxes in the optical frame, in any modality, if `frame` has depth."""
    count, candidates = len(result.detections), result.low_score_detections
    detections = result.detections + candidates[: max(options.max_box_count - count, 0)]
    if frame.depth is None or (not detections and frame.pose is None):
        return result
    up = result.up or options.gravity_resolver.resolve_for_boxes(frame, options.gravity_config)
    # Box estimation treats rows and columns differently, so a camera on its side is turned first.
    upright_frame = frame.select_images(Modality.DHS).replace_up(up)
    if view := create_view(frame, select_quarter_turn(up), allow_equidistant=False):
        upright_frame = view.transform_frame(upright_frame)
    floor = options.floor_tracker.update_floor(
        frame, measure_floor(upright_frame, compute_gravity_alignment(upright_frame.up or up))
    )
    detections = _estimate_boxes_in_view(upright_frame, view, detections, floor)
    return replace(
        result,
        detections=options.velocity_estimator.add_velocities(frame, detections[:count]),
        low_score_detections=detections[count:] + candidates[len(detections) - count :],
        up=up,
        camera_height=None if floor is None else -floor,
    )


def _estimate_boxes_in_view(
    frame: Frame, view: View | None, detections: list[Detection], floor: float | None
) -> list[Detection]:
    if view is None:
        return estimate_boxes_3d(frame, detections, floor=floor)
    boxes, transform = view.map_boxes_to_view(stack_boxes(detections)), view.source_from_view
    return [
        replace(
            detection, box_3d=upright.box_3d.apply_transform(transform), points=upright.points @ transform[:3, :3].T
        )
        if upright.box_3d and upright.points is not None
        else detection
        for detection, upright in zip(
            detections, estimate_boxes_3d(frame, replace_boxes(detections, boxes), floor=floor), strict=True
        )
    ]


def transform_detections(detections: Iterable[Detection], target_from_optical: np.ndarray) -> list[Detection3D]:
    """Return those of `detections` that have a 3D box, moved by the (4, 4) transform `target_from_optical`."""
    return [
        Detection3D(
            detection.label,
            detection.score,
            detection.id,
            box.apply_transform(target_from_optical),
            detection.velocity and tuple((target_from_optical[:3, :3] @ detection.velocity).tolist()),
        )
        for detection in detections
        if (box := detection.box_3d)
    ]
