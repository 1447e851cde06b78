"""Streams of tiny images on simulated time, and their playback through a stream processor."""

import itertools
from types import SimpleNamespace

import numpy as np

from test_support.messages import (
    create_image_message,
    create_info_message,
)
from test_support.stream_harness import create_stub_pipeline
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.messages.input_topics import InputTopic, RecordedEvent
from yonod_ros.messages.types import get_timestamp
from yonod_ros.pipeline.playback import process_events
from yonod_ros.pipeline.stream_processor import StreamProcessor

BRIGHT, BLACK = np.full((8, 8, 3), 120, np.uint8), np.zeros((8, 8, 3), np.uint8)
WALL, BLANK = np.full((8, 8), 2000, np.uint16), np.zeros((8, 8), np.uint16)
EPOCH = 1000.0


def create_events(pixels, start, end, rate=30, *, offset=0.0, delay=0.0, stamp=None):
    """Return the events of one stream from `start` to `end`. `offset` shifts the stamps, and `delay` the arrivals."""
    input_topic = InputTopic.RGB if pixels.ndim == 3 else InputTopic.DEPTH
    times = np.arange(round(start * rate), round(end * rate)) / rate
    return [
        RecordedEvent(
            time + delay,
            0,
            input_topic,
            create_image_message(pixels, EPOCH + time + offset if stamp is None else stamp),
        )
        for time in times
    ]


def play_events(*streams, drop_stale_frames=True, **overrides):
    """Play the event `streams` through a stream processor, and return a summary of its decisions and results."""
    topics = {input_topic: str(input_topic) for input_topic in InputTopic}
    playback = SimpleNamespace(
        stream=StreamProcessor(create_stub_pipeline(**overrides), topics, drop_stale_frames), results=[], decisions=[]
    )
    playback.warnings = playback.stream.warnings.logged_messages
    camera_info_event = RecordedEvent(0, 0, InputTopic.DEPTH_INFO, create_info_message(Intrinsics(8, 8, 4, 4), (8, 8)))
    for seconds, _, frame_result, _ in process_events(
        playback.stream, [camera_info_event, *sorted(itertools.chain(*streams), key=lambda event: event.seconds)]
    ):
        if playback.stream.decision.reason != "starting":
            playback.decisions.append(playback.stream.decision)
        if frame_result:
            playback.results.append(
                SimpleNamespace(
                    time=seconds,
                    stamp=get_timestamp(frame_result.captured_frame.header),
                    modality=frame_result.result.modality,
                )
            )
    playback.modalities = [
        modality for modality, _ in itertools.groupby(decision.modality for decision in playback.decisions)
    ]
    playback.reasons = {decision.reason for decision in playback.decisions}
    playback.longest_gap_s = max(np.diff([frame_result.time for frame_result in playback.results]), default=0)
    return playback
