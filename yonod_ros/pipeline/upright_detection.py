"""Runs the detector on frames that are turned upright, and returns its output in the source's pixels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.view import View, create_view
from yonod_ros.core.result import Detection
from yonod_ros.inference.detector import Detector, InferenceOutput, InferenceRequest
from yonod_ros.pipeline.roll import select_roll_degrees
from yonod_ros.pipeline.roll_search import RollSearch
from yonod_ros.sensors.gravity_estimation import GravityEstimator


class UprightRequest(NamedTuple):
    request: InferenceRequest  # for the source frame
    view: View | None  # None is the source frame itself
    up_source: str | None


class CameraOrientation:
    """The roll of one camera, which selects the view of each of its frames."""

    def __init__(self, gravity_estimator: GravityEstimator) -> None:
        self._gravity_estimator = gravity_estimator
        self._roll_search = RollSearch()
        self._roll_deg = 0

    def select_view(self, request: InferenceRequest, up_source: str | None) -> UprightRequest:
        """Return `request` with the view for its frame's up vector, or for the stream's last one if it has none."""
        frame = request.frame
        self._roll_deg = select_roll_degrees(frame.up, 0 if frame.stamp is None else self._roll_deg)
        return UprightRequest(request, create_view(frame, self._roll_deg) if all(frame.size) else None, up_source)

    def correct_roll(
        self, detector: Detector, upright: UprightRequest, output: InferenceOutput
    ) -> tuple[UprightRequest, InferenceOutput]:
        """Return `upright` and its `output`, or those of another quarter turn if the estimate from depth was wrong."""
        if upright.up_source != "depth":
            return upright, output
        request = upright.request

        def detect_with_up(up: Vector) -> list[Detection]:
            # An upright camera must not cause the compilation of a portrait input.
            attempt = request._replace(frame=request.frame.replace_up(up), allows_other_size=False)
            view = create_view(attempt.frame, select_roll_degrees(up, self._roll_deg))
            return detect_upright(detector, [upright._replace(request=attempt, view=view)])[0].detections

        quarter_turns = self._gravity_estimator.quarter_turns
        if up := self._roll_search.find_better_up(request.frame, quarter_turns, output.detections, detect_with_up):
            self._gravity_estimator.set_up(up)
            upright = self.select_view(request._replace(frame=request.frame.replace_up(up)), upright.up_source)
            [output] = detect_upright(detector, [upright])
        return upright, output


def detect_upright(detector: Detector, requests: Sequence[UprightRequest]) -> list[InferenceOutput]:
    """Run each of `requests` on its view, and return the outputs in the pixels of the source frames."""
    outputs = detector.detect_objects(
        [_transform_request(request, view) if view else request for request, view, _ in requests]
    )
    return [
        _map_to_source(output, request.view) if request.view else output
        for output, request in zip(outputs, requests, strict=True)
    ]


def replace_boxes(detections: Sequence[Detection], boxes: np.ndarray) -> list[Detection]:
    """Return `detections` with the 2D `boxes`, (N, 4)."""
    return [replace(detection, box=tuple(box)) for detection, box in zip(detections, boxes.tolist(), strict=True)]


def stack_boxes(detections: Sequence[Detection]) -> np.ndarray:
    """Return the 2D boxes of `detections` as (N, 4)."""
    return np.reshape([detection.box for detection in detections], (-1, 4))


def _transform_request(request: InferenceRequest, view: View) -> InferenceRequest:
    frame = view.transform_frame(request.frame.select_images(request.modality))
    return request._replace(frame=frame, is_resampled=not view.is_exact)


def _map_to_source(output: InferenceOutput, view: View) -> InferenceOutput:
    boxes = view.map_boxes_to_source(stack_boxes(output.detections))
    detections, logits = replace_boxes(output.detections, boxes), output.logits
    # A resampled view has corners that lie outside the source image.
    indices = np.flatnonzero((boxes[:, 2:] - boxes[:, :2] >= 1).all(1))
    masks = output.select_masks(indices.tolist())
    return output._replace(
        detections=[detections[index] for index in indices],
        masks=None if masks is None else view.map_image_to_source(masks),
        logits=None if logits is None else logits[indices],
    )
