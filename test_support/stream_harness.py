"""Drives a `StreamProcessor` on a simulated clock."""

from types import SimpleNamespace

import numpy as np

from yonod_ros import Pipeline, Settings
from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.core.settings import InferenceConfig
from yonod_ros.inference.detector import InferenceOutput
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage
from yonod_ros.pipeline.stream_processor import StreamProcessor


class StreamHarness:
    """`settings` are applied to `pipeline`, and `topics` replace the default topic names."""

    def __init__(self, pipeline, topics=None, **settings):
        pipeline.configure(**settings)
        topic_names = {input_topic: f"/{input_topic.lstrip('/')}" for input_topic in InputTopic} | (topics or {})
        self.stream = StreamProcessor(pipeline, topic_names, drop_stale_frames=True)
        self.now = 100.0

    @property
    def warnings(self):
        return self.stream.warnings.logged_messages

    def receive_messages(self, messages):
        """Deliver `messages`, a mapping from input topics, without processing a frame or advancing the clock."""
        self.stream.receive_messages([ReceivedMessage(topic, message, self.now) for topic, message in messages.items()])

    def send_messages(self, messages, wait_s=1 / 30):
        """Deliver `messages`, advance the clock by `wait_s`, and return the frame result if there is one by then."""
        self.receive_messages(messages)
        frame_result = self.stream.process_next_frame(self.now, 0.0)
        self.now += wait_s
        return frame_result or self.stream.process_next_frame(self.now - 1e-6, 0.0)

    def send_and_wait(self, messages):
        """As `send_messages`, but wait until the startup grace period ends, so that a single sensor is used."""
        return self.send_messages(messages, wait_s=0.15)

    def has_warning(self, text):
        return any(text in warning for warning in self.warnings)


class _StubDetector:
    """Detects nothing, and loads no model."""

    config = InferenceConfig.from_settings(Settings())
    modalities = INPUT_MODALITIES
    bundle = SimpleNamespace(spec=SimpleNamespace(score_threshold=0.5))

    def create_class_mask(self, classes):
        return np.ones(1, bool)

    def compile_batch_sizes(self, camera_count):
        pass

    def detect_objects(self, requests):
        return [InferenceOutput([], None, None, None) for _ in requests]


def create_stub_pipeline(**overrides):
    """Return a real pipeline around a detector that detects nothing, for tests of timing."""
    settings = Settings(tracking=False, up=(0, -1, 0))
    return Pipeline(sharing=SimpleNamespace(settings=settings, model=_StubDetector()), **overrides)
