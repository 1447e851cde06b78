"""Runs a stream processor on recorded time."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from yonod_ros.messages.input_topics import IMAGE_INPUTS, ReceivedMessage, RecordedEvent
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND
from yonod_ros.pipeline.decision import STARTING_DECISION, Decision
from yonod_ros.pipeline.postprocessing import FrameResult, postprocess_frame
from yonod_ros.pipeline.stream_processor import POLL_PERIOD_S, StreamProcessor


class ReplayStep(NamedTuple):
    seconds: float  # from the start of the recording
    time_ns: int
    frame_result: FrameResult | None  # None if only time has advanced
    decision: Decision = STARTING_DECISION


def postprocess_steps(stream: StreamProcessor, steps: Iterable[ReplayStep]) -> Iterator[ReplayStep]:
    """Yield `steps` in order, with 3D boxes. As in the node, a result may wait briefly for its depth or transform."""
    pending: deque[ReplayStep] = deque()

    def postprocess_step(step: ReplayStep) -> ReplayStep:
        if step.frame_result is None:
            return step
        return step._replace(frame_result=postprocess_frame(stream.create_postprocess_request(step.frame_result)))

    for step in steps:
        pending.append(step)
        while pending and (
            not (oldest := pending[0].frame_result) or stream.is_ready_to_postprocess(oldest, step.seconds)
        ):
            yield postprocess_step(pending.popleft())
    yield from map(postprocess_step, pending)


def process_events(stream: StreamProcessor, events: Iterable[RecordedEvent]) -> Iterator[ReplayStep]:
    """Feed `events` to `stream`, and yield its results. Every pending frame is processed before time advances."""
    last_step = None
    for event in events:
        for idle_step in _iterate_idle_steps(last_step, event.seconds):
            yield from _process_pending_frames(stream, last_step := idle_step)
        stream.receive_messages([ReceivedMessage(event.input_topic, event.message, event.seconds)])
        if event.input_topic in IMAGE_INPUTS:
            last_step = ReplayStep(event.seconds, event.time_ns, None)
            yield from _process_pending_frames(stream, last_step)
    if last_step:  # a frame may still be waiting for its partner
        for idle_step in _iterate_idle_steps(
            last_step, last_step.seconds + stream.pipeline.settings.sensor_timeout * 0.9
        ):
            yield from _process_pending_frames(stream, idle_step)


def _iterate_idle_steps(last_step: ReplayStep | None, end_seconds: float) -> Iterator[ReplayStep]:
    """Their intervals grow, so that a long gap in the recording needs few steps."""
    elapsed = POLL_PERIOD_S
    while last_step and last_step.seconds + elapsed < end_seconds:
        yield ReplayStep(last_step.seconds + elapsed, last_step.time_ns + round(elapsed * NANOSECONDS_PER_SECOND), None)
        elapsed += max(POLL_PERIOD_S, elapsed / 10)


def _process_pending_frames(stream: StreamProcessor, step: ReplayStep) -> Iterator[ReplayStep]:
    while frame_result := stream.process_next_frame(step.seconds, step.time_ns / NANOSECONDS_PER_SECOND):
        yield step._replace(frame_result=frame_result, decision=stream.decision)
    yield step._replace(decision=stream.decision)
