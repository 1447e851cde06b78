"""Frames in, results out. The node, replay, evaluation and the command line all detect through this module."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.result import Result
from yonod_ros.core.settings import InferenceConfig, Settings, parse_class_thresholds
from yonod_ros.inference.detector import Detector, InferenceOutput, InferenceRequest
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.detection_selection import ScoreThresholds, StreamSelector, select_detections
from yonod_ros.pipeline.floor_tracking import FloorTracker
from yonod_ros.pipeline.modality_selection import ModalitySelector
from yonod_ros.pipeline.postprocessing import BoxOptions, add_boxes_3d
from yonod_ros.pipeline.scale_monitor import ScaleMonitor
from yonod_ros.pipeline.upright_detection import CameraOrientation, UprightRequest, detect_upright
from yonod_ros.pipeline.velocity import VelocityEstimator
from yonod_ros.sensors.config import SensorConfig
from yonod_ros.sensors.gravity import GravityResolver
from yonod_ros.sensors.plausibility import add_frame_warnings
from yonod_ros.sensors.status import (
    FrameStatusMonitor,
    get_minute_of_day,
    is_depth_stuck,
)
from yonod_ros.sensors.warning_registry import WarningRegistry


class CandidateOptions(NamedTuple):
    """Requests `Result.low_score_detections`. The regular detections are unaffected."""

    score_threshold: float
    max_box_3d_count: int = 0  # candidates get 3D boxes too, until this many boxes have been attempted in total


class PipelineInput(NamedTuple):
    """One camera's entry in a batch."""

    pipeline: "Pipeline"
    frame: Frame
    decision: Decision
    up_source: str | None = None  # set if the camera's `GravityResolver` has already resolved `frame.up`
    is_live: bool = False  # the frame must not wait for a compilation


class Pipeline:
    """The state of one camera. Use one for each camera and thread.

    It takes the node's parameters as keywords: `Pipeline(modality="dhs")(frame)`.

    Args:
        settings: The settings that `overrides` apply to. The default is those of `sharing`, or `Settings()`.
        sharing: Another pipeline on the same thread, whose model is reused if it is the requested one.
        candidates: Also report detections below the score threshold.
    """

    def __init__(
        self,
        *,
        settings: Settings | None = None,
        sharing: "Pipeline | None" = None,
        candidates: CandidateOptions | None = None,
        **overrides: Any,
    ) -> None:
        settings = (settings or (sharing.settings if sharing else Settings())).apply_overrides(overrides)
        self.candidates = candidates
        self.modality_selector = ModalitySelector()
        self.gravity_resolver = GravityResolver()
        self._status_monitor = FrameStatusMonitor()
        self._stream_selector = StreamSelector()
        self._floor_tracker, self._velocity_estimator = FloorTracker(), VelocityEstimator()
        self._scale_monitor = ScaleMonitor()
        self._warnings = WarningRegistry()
        self._orientation = CameraOrientation(self.gravity_resolver.detection_estimator)
        self._apply_configuration(_prepare_configuration(settings, [sharing.detector] if sharing else []))

    @property
    def score_threshold(self) -> float:
        """The lowest score of a class without its own threshold: the setting, or else the model's default."""
        return self.thresholds.default

    def configure(self, **overrides: Any) -> None:
        """Change settings from the next frame on. If it raises, nothing has changed.

        Passing `model` reloads a model whose files have changed, even if the path is the same.
        """
        configure_pipelines({self: self.settings.apply_overrides(overrides)}, check_model_files="model" in overrides)

    def __call__(self, frame: Frame) -> Result:
        """Select the modality from the contents of `frame`, detect its objects, and estimate their 3D boxes."""
        frame = frame.apply_depth_units(self.settings.depth_units_per_metre)
        add_frame_warnings(frame, self._warnings)
        result = self.detect_objects(frame, self.select_modality(frame))
        if frame.depth is not None and not result.modality.uses_depth and is_depth_stuck(frame.depth):
            return result
        self.check_scale(frame, result, self._warnings)
        return add_boxes_3d(frame, result, self.get_box_options()) if self.settings.boxes_3d else result

    def select_modality(self, frame: Frame) -> Decision:
        """Return the decision for `frame`. A frame without a stamp is judged without history."""
        stamp = time.time() if frame.stamp is None else frame.stamp
        selector, monitor = self.modality_selector, self._status_monitor
        if frame.stamp is None:
            selector, monitor = ModalitySelector(), FrameStatusMonitor(is_stream=False)
        status = monitor.measure_status(frame.rgb if self.settings.rgb_enabled else None, frame.depth, stamp)
        if self.settings.night_source == "schedule":
            status = replace(status, minute_of_day=get_minute_of_day(stamp))
        return selector.select_modality(status, self.settings, stamp, self.detector.modalities)

    def detect_objects(self, frame: Frame, decision: Decision) -> Result:
        """Return the 2D boxes and ids of the objects in `frame`, in the modality of `decision`."""
        if decision.modality is Modality.NONE:
            return Result(frame.stamp, decision.modality, decision.reason, [])
        return detect_batch([PipelineInput(self, frame, decision)])[0]

    def check_scale(self, frame: Frame, result: Result, warnings: WarningRegistry) -> None:
        """Add to `warnings` if `result` suggests that `frame` has other depth units, unless those have been stated."""
        if not self.settings.depth_units_per_metre and (
            warning := self._scale_monitor.check_scale(frame, result.detections)
        ):
            warnings.add_warning("the scene's scale is implausible", warning)

    def get_box_options(self) -> BoxOptions:
        """Return what `add_boxes_3d` needs for this camera."""
        max_count = self.candidates.max_box_3d_count if self.candidates else 0
        return BoxOptions(
            self.gravity_resolver, self.sensor_config.gravity, self._floor_tracker, self._velocity_estimator, max_count
        )

    def reset_history(self) -> None:
        """Discard the tracks and the modality history, as after a jump in time."""
        self.modality_selector.clear_history()
        self._status_monitor = FrameStatusMonitor()
        self._stream_selector.tracker.clear_tracks()

    def _apply_configuration(self, configuration: "PipelineConfiguration") -> None:
        self.settings, self.detector, self._class_mask, self.thresholds = configuration
        self.sensor_config = SensorConfig.from_settings(self.settings)

    def _create_request(self, entry: PipelineInput) -> UprightRequest:
        frame, modality, up_source = entry.frame, entry.decision.modality, entry.up_source
        if up_source is None and (gravity := self.gravity_resolver.resolve_if_known(frame, self.sensor_config.gravity)):
            frame, up_source = frame.replace_up(gravity.up), gravity.source
        is_tracked = self.settings.tracking and frame.stamp is not None
        threshold = self.thresholds.lowest_in_stream if is_tracked else self.thresholds.lowest
        threshold = min(threshold, self.candidates.score_threshold) if self.candidates else threshold
        request = InferenceRequest(frame, modality, threshold, self._class_mask, self.settings.masks, entry.is_live)
        return self._orientation.select_view(request, up_source)

    def _create_result(self, decision: Decision, upright: UprightRequest, output: InferenceOutput) -> Result:
        (request, view, up_source), output = self._orientation.correct_roll(self.detector, upright, output)
        frame, settings = request.frame, self.settings
        if settings.tracking and frame.stamp is not None:
            selection = self._stream_selector.select_detections(
                frame, decision.modality, output.detections, self.thresholds, settings.track_timeout
            )
        else:
            selection = select_detections(output.detections, self.thresholds)
        detections = list(selection.values())
        if settings.tracking and frame.stamp is None:  # not a stream, so there is nothing to track
            detections = [replace(detection, id=str(index)) for index, detection in enumerate(detections, 1)]
        others = {}
        if self.candidates:
            others = select_detections(output.detections, ScoreThresholds(self.candidates.score_threshold, {}))
            others = {index: candidate for index, candidate in others.items() if index not in selection}
        return Result(
            frame.stamp,
            decision.modality,
            decision.reason,
            detections,
            up_source,
            output.network_input,
            output.select_masks(list(selection)),
            frame.up,
            list(others.values()),
            None if output.logits is None else output.logits[[*selection, *others]],
            view,
        )


def detect_batch(inputs: Sequence[PipelineInput]) -> list[Result]:
    """As `Pipeline.detect_objects`, for `inputs` whose pipelines share a detector."""
    requests = [entry.pipeline._create_request(entry) for entry in inputs]
    outputs = detect_upright(inputs[0].pipeline.detector, requests)
    return [
        entry.pipeline._create_result(entry.decision, request, output)
        for entry, request, output in zip(inputs, requests, outputs, strict=True)
    ]


class PipelineConfiguration(NamedTuple):
    """Validated settings with their loaded model. Applying them cannot fail."""

    settings: Settings
    detector: Detector
    class_mask: np.ndarray
    thresholds: ScoreThresholds


def prepare_configurations(
    settings_by_pipeline: Mapping[Pipeline, Settings], check_model_files: bool = False
) -> dict[Pipeline, PipelineConfiguration]:
    """Validate new settings and load the model that they name, once for all pipelines, without applying anything.

    With `check_model_files`, a loaded model whose files have changed is loaded again.
    """
    detectors = list(dict.fromkeys(pipeline.detector for pipeline in settings_by_pipeline))
    detectors = [detector for detector in detectors if not (check_model_files and detector.has_changed_on_disk())]
    configurations = {}
    for pipeline, settings in settings_by_pipeline.items():
        configurations[pipeline] = _prepare_configuration(settings, detectors)
        detectors.append(configurations[pipeline].detector)
    for detector, camera_count in Counter(configuration.detector for configuration in configurations.values()).items():
        detector.compile_batch_sizes(camera_count)
    return configurations


def apply_configurations(configurations: Mapping[Pipeline, PipelineConfiguration]) -> None:
    """Apply the result of `prepare_configurations`."""
    for pipeline, configuration in configurations.items():
        pipeline._apply_configuration(configuration)


def configure_pipelines(settings_by_pipeline: Mapping[Pipeline, Settings], check_model_files: bool = False) -> None:
    """Prepare and apply new settings. If it raises, no pipeline has changed."""
    apply_configurations(prepare_configurations(settings_by_pipeline, check_model_files))


def _prepare_configuration(settings: Settings, loaded_detectors: Sequence[Detector]) -> PipelineConfiguration:
    config = InferenceConfig.from_settings(settings)
    detector = next((detector for detector in loaded_detectors if detector.config == config), None) or Detector(config)
    thresholds = ScoreThresholds(
        detector.bundle.spec.score_threshold if settings.score_threshold < 0 else settings.score_threshold,
        {detector.find_label(name): value for name, value in parse_class_thresholds(settings.class_thresholds).items()},
    )
    return PipelineConfiguration(settings, detector, detector.create_class_mask(settings.classes), thresholds)
