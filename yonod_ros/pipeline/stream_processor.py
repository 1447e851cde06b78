"""Runs one camera's messages through its pipeline. The live node and replay both use it."""

import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence

import numpy as np

from yonod_ros.core.result import Result
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage
from yonod_ros.messages.types import get_timestamp
from yonod_ros.pipeline.decision import STARTING_DECISION
from yonod_ros.pipeline.pipeline import Pipeline, PipelineInput, detect_batch
from yonod_ros.pipeline.postprocessing import FrameResult, PostprocessRequest
from yonod_ros.sensors.camera_transforms import CameraTransforms, TargetTransform
from yonod_ros.sensors.captured_frame import CapturedFrame
from yonod_ros.sensors.frame_assembler import FrameAssembler
from yonod_ros.sensors.status import get_minute_of_day
from yonod_ros.sensors.warning_registry import WarningRegistry

POLL_PERIOD_S = 0.02  # how often to poll while no image arrives
POSTPROCESS_TIMEOUT_S = 0.25  # how long 3D boxes wait for their depth image or transform
RATE_SAMPLE_COUNT = 15


class StreamProcessor:
    """Not thread-safe. No decision reads a clock: `now` is the caller's time in seconds, and must not step back.

    The methods are in the order in which a frame passes through them.

    Args:
        pipeline: The camera's pipeline. Its history is reset.
        topics: The names of the inputs, for warnings.
        drop_stale_frames: Skip frames for which a newer one has arrived, as a live robot requires.
        log_prefix: Names the camera in the log.
    """

    def __init__(
        self, pipeline: Pipeline, topics: Mapping[InputTopic, str], drop_stale_frames: bool, log_prefix: str = ""
    ) -> None:
        pipeline.reset_history()
        self.pipeline = pipeline
        self.warnings = WarningRegistry(log_prefix)
        self.assembler = FrameAssembler(topics, self.warnings, pipeline.gravity_resolver)
        self.decision = STARTING_DECISION
        self._drop_stale_frames = drop_stale_frames
        self._time_jump_count = 0
        self._result_times: deque[float] = deque(maxlen=RATE_SAMPLE_COUNT)

    @property
    def drop_counts(self) -> Counter[str]:
        """The number of dropped images, by cause."""
        return Counter({**self.assembler.synchronizer.drop_counts, "bad": self.assembler.bad_message_count})

    def receive_messages(self, messages: Sequence[ReceivedMessage]) -> None:
        """Add `messages`, in order of arrival."""
        self.assembler.receive_messages(messages, self.pipeline.sensor_config)

    def pop_frame(self, now: float, unix_time: float) -> CapturedFrame | None:
        """Update `decision`, and return the next frame in its modality. `unix_time` is for the night schedule."""
        pipeline, config = self.pipeline, self.pipeline.sensor_config
        if self._time_jump_count != self.assembler.synchronizer.time_jump_count:
            self._time_jump_count = self.assembler.synchronizer.time_jump_count
            pipeline.reset_history()
        if (status := self.assembler.get_status(now, get_minute_of_day(unix_time), config)) is None:
            return None
        self.decision = pipeline.modality_selector.select_modality(
            status, pipeline.settings, now, pipeline.detector.modalities
        )
        return self.assembler.pop_frame(self.decision.modality, config, self._drop_stale_frames)

    def process_next_frame(self, now: float, unix_time: float) -> FrameResult | None:
        """Pop one frame and detect its objects, for a caller that has a single camera."""
        captured_frame = self.pop_frame(now, unix_time)
        return detect_frames({self: captured_frame}, now)[0] if captured_frame else None

    def is_ready_to_postprocess(self, frame_result: FrameResult, now: float, needs_robot_pose: bool = False) -> bool:
        """Return False while the depth or the transforms for the 3D boxes of `frame_result` may still arrive.

        `needs_robot_pose` also waits for the camera's pose in the root frame of TF, which fusion with peers uses.
        """
        if not self.pipeline.settings.boxes_3d or now - frame_result.time >= POSTPROCESS_TIMEOUT_S:
            return True
        captured_frame, config = frame_result.captured_frame, self.pipeline.sensor_config
        transforms, stamp = self.get_transforms(captured_frame), get_timestamp(captured_frame.header)
        if needs_robot_pose and transforms.is_lagging(None, stamp):
            return False
        if captured_frame.frame.depth is None and self.assembler.is_awaiting_depth(captured_frame.frame, now, config):
            return False
        return not any(transforms.is_lagging(name, stamp) for name in (config.target_frame, config.map_frame))

    def create_postprocess_request(self, frame_result: FrameResult) -> PostprocessRequest:
        """Look up the depth and the transform for the 3D boxes of `frame_result`."""
        captured_frame, depth = frame_result.captured_frame, None
        if not self.pipeline.settings.boxes_3d:
            return PostprocessRequest(frame_result)
        if captured_frame.frame.depth is None:
            depth = self.assembler.find_depth(captured_frame, self.pipeline.sensor_config)
            if depth is None:
                return PostprocessRequest(frame_result)
        return PostprocessRequest(
            frame_result,
            self.pipeline.get_box_options(),
            depth,
            self.lookup_target(captured_frame),
            self._lookup_pose(captured_frame),
        )

    def get_transforms(self, captured_frame: CapturedFrame) -> CameraTransforms:
        """Return the TF lookups for the camera of `captured_frame`."""
        return self.assembler.get_transforms(captured_frame.camera, self.pipeline.sensor_config)

    def has_correct_axes(self, captured_frame: CapturedFrame) -> bool:
        """Return False, and add a warning, if 3D boxes in the TF frame of `captured_frame` are known to be wrong."""
        if message := self.assembler.check_frame_axes(captured_frame, self.pipeline.sensor_config):
            self.warnings.add_warning("no 3D boxes", message)
        return not message

    def lookup_target(self, captured_frame: CapturedFrame) -> TargetTransform | None:
        """Return the transform to `target_frame` at the stamp of `captured_frame`. Add a warning if there is none."""
        config, stamp = self.pipeline.sensor_config, get_timestamp(captured_frame.header)
        transforms, target_frame = self.get_transforms(captured_frame), config.target_frame
        if not self.has_correct_axes(captured_frame):
            return None
        if (target := transforms.lookup_target(target_frame, stamp)) is None:
            detail = f"TF has no transform from '{transforms.frame_id}' to '{target_frame}' at the image's stamp"
            self.warnings.add_warning("no 3D boxes", detail)
        return target

    def _lookup_pose(self, captured_frame: CapturedFrame) -> np.ndarray | None:
        if not ((map_frame := self.pipeline.settings.map_frame) and self.has_correct_axes(captured_frame)):
            return None
        transforms = self.get_transforms(captured_frame)
        if (pose := transforms.lookup_pose(map_frame, get_timestamp(captured_frame.header))) is None:
            detail = f"TF has no transform from '{transforms.frame_id}' to '{map_frame}' at the image's stamp"
            self.warnings.add_warning("the map is not updated", detail)
        return pose

    def _create_frame_result(self, captured_frame: CapturedFrame, result: Result, now: float) -> FrameResult:
        self.pipeline.check_scale(captured_frame.frame, result, self.warnings)
        times = self._result_times
        times.append(now)
        rate_hz = (len(times) - 1) / (now - times[0]) if now > times[0] else 0.0
        return FrameResult(captured_frame, result, time.perf_counter() - captured_frame.start_time, now, rate_hz)


def detect_frames(frame_by_stream: Mapping[StreamProcessor, CapturedFrame], now: float) -> list[FrameResult]:
    """Detect the objects in the frames that streams have just popped, as a batch. The streams must share a detector."""
    entries = frame_by_stream.items()
    results = detect_batch(
        [
            PipelineInput(
                stream.pipeline, captured.frame, stream.decision, captured.up_source, stream._drop_stale_frames
            )
            for stream, captured in entries
        ]
    )
    return [
        stream._create_frame_result(captured, result, now)
        for (stream, captured), result in zip(entries, results, strict=True)
    ]
