"""The interface of anything that can be played as ROS messages."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from yonod_ros.messages.types import Message

MAX_LISTED_READ_ERRORS = 10


class TopicInfo(NamedTuple):
    type: str
    message_count: int


class RecordedMessage(NamedTuple):
    topic: str
    time_ns: int  # when it was recorded, which need not be its stamp
    message: Message


class Recording(Protocol):
    name: str
    topics: dict[str, TopicInfo]
    read_errors: set[str]  # what could not be read, so far
    depth_units_per_meter: float  # as the recording states them; 0 for the units of REP 118

    def read_messages(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        """Yield the messages on `topics` in recorded order, with only a few in memory at a time."""
        ...


def summarize_read_errors(recording: Recording) -> list[str]:
    """Return the first read errors of `recording`, and a count of the others."""
    read_errors = sorted(recording.read_errors)
    omitted_count = len(read_errors) - MAX_LISTED_READ_ERRORS
    return read_errors[:MAX_LISTED_READ_ERRORS] + (
        [f"and {omitted_count} more like these"] if omitted_count > 0 else []
    )
