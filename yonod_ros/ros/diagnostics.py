"""Reports the node's state and its causes, on /diagnostics and in the log."""

import statistics
from collections import Counter
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from yonod_ros.core.frame import Modality
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.pipeline.decision import STARTING_DECISION, Decision
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.ros.input_queue import InputQueue
from yonod_ros.sensors.status import Fault

PERIOD_S = 1.0
REPEAT_LOG_PERIOD_S = 10.0
STARTUP_GRACE_S = 2.0  # after activation, silence is not logged as an error for this long


class Diagnostics:
    """Only the inference thread uses it, so the diagnostics go stale if that thread hangs."""

    def __init__(
        self,
        node: Node,
        camera: str,
        topics: Mapping[InputTopic, str],
        stream: StreamProcessor,
        queue: InputQueue,
        now: float,
    ) -> None:
        self._node, self._topics, self._stream, self._queue = node, topics, stream, queue
        self._camera, self._prefix = camera, f"{camera}: " if camera else ""
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._start_time = self._period_start = self._logged_at = now
        self._published = self._logged = STARTING_DECISION
        self._received: Counter[InputTopic] = Counter()
        self._latencies_ms: list[float] = []
        self._statistics: dict[str, str] = {}
        self._last_result_values: dict[str, str] = {}
        self._update_statistics(now)

    def destroy_publisher(self) -> None:
        self._node.destroy_publisher(self._publisher)

    def record_result(self, frame_result: FrameResult, now: float) -> None:
        self._latencies_ms.append((now - frame_result.captured_frame.arrival_time) * 1000)
        stamp = frame_result.captured_frame.header.stamp
        age_ns = self._node.get_clock().now().nanoseconds - (stamp.sec * 10**9 + stamp.nanosec)
        self._last_result_values = {
            "age of last stamp (ms)": f"{age_ns / 1e6:.1f}",
            "up from": frame_result.result.up_source or "not needed",
        }

    def update_status(self, now: float, problems: list[str], peer_status: Mapping[str, str]) -> None:
        """Publish once a period, and immediately when the decision changes."""
        decision = self._stream.decision
        self._log_decision(decision, now)
        if now - self._period_start >= PERIOD_S:
            self._update_statistics(now)
        elif decision == self._published:
            return
        self._published = decision
        self._publish_status(decision, problems + self._stream.warnings.list_active_warnings(), peer_status)

    def _update_statistics(self, now: float) -> None:
        seconds = max(now - self._period_start, 1e-9)
        received = self._queue.get_received_counts()
        period_counts = received - self._received
        self._statistics = {
            "rgb rate (Hz)": f"{period_counts[InputTopic.RGB] / seconds:.1f}",
            "depth rate (Hz)": f"{(period_counts[InputTopic.DEPTH] + period_counts[InputTopic.POINTS]) / seconds:.1f}",
            "output rate (Hz)": f"{len(self._latencies_ms) / seconds:.1f}",
            "latency median (ms)": f"{statistics.median(self._latencies_ms):.1f}" if self._latencies_ms else "",
            "latency max (ms)": f"{max(self._latencies_ms):.1f}" if self._latencies_ms else "",
        }
        self._period_start, self._received, self._latencies_ms = now, received, []

    def _publish_status(self, decision: Decision, problems: list[str], peer_status: Mapping[str, str]) -> None:
        detector, drop_counts = self._stream.pipeline.detector, self._stream.drop_counts
        drop_counts["superseded"] += self._queue.overflow_count
        values = {
            "modality": decision.modality.value,
            "reason": decision.reason,
            **self._statistics,
            **self._last_result_values,
            **{f"dropped, {cause}": str(count) for cause, count in drop_counts.items()},
            "model": detector.bundle.name,
            "backend": detector.predictor.runtime.name,
            "precision": str(detector.predictor.runtime.precision),
            **{f"peer {name}": status for name, status in peer_status.items()},
            **{f"fallback {index}": reason for index, reason in enumerate(detector.fallbacks, start=1)},
            **{f"problem {index}": problem for index, problem in enumerate(problems, start=1)},
        }
        level = DiagnosticStatus.WARN if decision.is_degraded or problems else DiagnosticStatus.OK
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if decision.modality is Modality.NONE else level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: {self._camera or 'detection'}",
            message="; ".join([self._describe_decision(decision), *problems]),
            hardware_id=self._topics[InputTopic.DEPTH],
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _log_decision(self, decision: Decision, now: float) -> None:
        logger = self._node.get_logger()
        if decision.modality is Modality.NONE:
            if now - self._start_time < STARTUP_GRACE_S or (
                decision == self._logged and now - self._logged_at < REPEAT_LOG_PERIOD_S
            ):
                return
            logger.error(self._prefix + self._describe_decision(decision))
        elif decision == self._logged:
            return
        elif decision.is_degraded:
            logger.warning(self._prefix + self._describe_decision(decision))
        else:
            logger.info(self._prefix + self._describe_decision(decision))
        self._logged, self._logged_at = decision, now

    def _describe_decision(self, decision: Decision) -> str:
        awaited = [self._topics[InputTopic.RGB]] if Fault.NO_COLOR in decision.faults else []
        if Fault.NO_DEPTH in decision.faults:
            assembler = self._stream.assembler
            awaited.append(
                self._topics[InputTopic.DEPTH_INFO if assembler.lacks_calibration else assembler.depth_input]
            )
        return f"{decision.modality} ({decision.reason})" + (
            f"; waiting for {' and '.join(awaited)}" if awaited else ""
        )
