"""The inference thread of an active node. The executor never waits for it."""

import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from yonod_ros.pipeline.stream_processor import POLL_PERIOD_S, detect_frames
from yonod_ros.ros.camera_handler import CameraHandler, ConfiguredCamera
from yonod_ros.ros.postprocess_worker import PostprocessWorker
from yonod_ros.sensors.captured_frame import CapturedFrame

DISCOVERY_PERIOD_S = 0.25


class InferenceWorker:
    """Runs from construction until `close`. Its public methods belong to the executor's thread.

    The cameras are served in turn, each with its newest frame. One without a frame costs almost nothing.
    """

    def __init__(self, node: Node, cameras: Sequence[ConfiguredCamera]) -> None:
        self._node = node
        self._has_image = threading.Event()
        self._handlers = [CameraHandler(node, camera, self._has_image) for camera in cameras]
        # On simulated time, the node's own clock stands still until a bag plays.
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(DISCOVERY_PERIOD_S, self._update_subscriptions, clock=clock)
        self._stop_requested = threading.Event()
        self._start_thread()

    @contextmanager
    def pause_threads(self) -> Iterator[None]:
        """Stop both threads between two frames, so that each frame has either the old settings or the new."""
        self._stop_thread()
        try:
            yield
            for handler in self._handlers:
                handler.prepare_fusion()
        finally:
            self._start_thread()

    def close(self) -> None:
        self._stop_thread()
        self._node.destroy_timer(self._timer)
        for handler in self._handlers:
            handler.close()

    def _start_thread(self) -> None:
        self._update_subscriptions()
        self._stop_requested.clear()
        self._thread = threading.Thread(target=self._run_loop, name="yonod inference", daemon=True)
        self._thread.start()

    def _stop_thread(self) -> None:
        self._stop_requested.set()
        self._thread.join()

    def _update_subscriptions(self) -> None:
        for handler in self._handlers:
            handler.update_subscriptions()

    def _run_loop(self) -> None:
        with closing(PostprocessWorker()) as postprocess_worker:
            while not self._stop_requested.is_set():
                self._has_image.wait(POLL_PERIOD_S)
                self._has_image.clear()
                self._detect_new_frames()
                self._submit_postprocess_jobs(postprocess_worker)
        for handler in self._handlers:
            handler.discard_pending_results()

    def _detect_new_frames(self) -> None:
        batch: dict[CameraHandler, CapturedFrame] = {}
        for handler in self._handlers:
            with _report_exceptions([handler]):
                if captured_frame := handler.pop_frame():
                    batch[handler] = captured_frame
            # Nothing waits for a batch to fill: it holds only the frames that have already arrived.
            is_full = len(batch) == handler.stream.pipeline.detector.max_batch_size
            if batch and (is_full or handler is self._handlers[-1]):
                with _report_exceptions(list(batch)):
                    frame_by_stream = {member.stream: frame for member, frame in batch.items()}
                    for member, frame_result in zip(
                        batch, detect_frames(frame_by_stream, time.monotonic()), strict=True
                    ):
                        member.publish_detections(frame_result)
                batch = {}

    def _submit_postprocess_jobs(self, postprocess_worker: PostprocessWorker) -> None:
        for handler in self._handlers:
            with _report_exceptions([handler]):
                if failure := postprocess_worker.pop_failure(handler):
                    handler.stream.warnings.add_warning("internal error", failure)
                if job := handler.create_postprocess_job():
                    postprocess_worker.submit_job(handler, job)


@contextmanager
def _report_exceptions(handlers: Sequence[CameraHandler]) -> Iterator[None]:
    try:
        yield
    except Exception:  # losing one frame is better for a robot than losing the node
        for handler in handlers:
            handler.stream.warnings.add_warning("internal error", traceback.format_exc())
