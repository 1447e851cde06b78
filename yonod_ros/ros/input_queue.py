"""Passes messages from the executor's thread to the inference thread. It is bounded, and drops the oldest."""

import threading
import time
from collections import Counter, deque

from yonod_ros.messages.input_topics import IMAGE_INPUTS, InputTopic, ReceivedMessage
from yonod_ros.messages.types import Message

IMAGE_QUEUE_SIZE = 8  # enough to find a pair when one stream runs a few frames behind the other
DEFAULT_QUEUE_SIZE = 500


class InputQueue:
    def __init__(self, has_image: threading.Event) -> None:
        self.overflow_count = 0  # of images
        self._queues: dict[InputTopic, deque[ReceivedMessage]] = {
            input_topic: deque(maxlen=IMAGE_QUEUE_SIZE if input_topic in IMAGE_INPUTS else DEFAULT_QUEUE_SIZE)
            for input_topic in InputTopic
        }
        self._received_counts: Counter[InputTopic] = Counter()
        self._lock = threading.Lock()
        self._has_image = has_image

    def put_message(self, input_topic: InputTopic, message: Message) -> None:
        with self._lock:
            queue = self._queues[input_topic]
            self._received_counts[input_topic] += 1
            if input_topic in IMAGE_INPUTS:
                self.overflow_count += len(queue) == queue.maxlen
                self._has_image.set()
            queue.append(ReceivedMessage(input_topic, message, time.monotonic()))

    def pop_messages(self) -> tuple[list[ReceivedMessage], float]:
        """Remove and return all messages in order of arrival, and the monotonic time up to which they are complete."""
        with self._lock:
            items = [item for queue in self._queues.values() for item in queue]
            for queue in self._queues.values():
                queue.clear()
            return sorted(items, key=lambda item: item.arrival_time), time.monotonic()

    def get_received_counts(self) -> Counter[InputTopic]:
        with self._lock:
            return self._received_counts.copy()
