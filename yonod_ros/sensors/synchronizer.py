"""Time synchronization of a color and a depth stream: which is alive, and which messages form a pair.

Stamps, on the sensor's clock, determine the pairs. Arrival times, on the caller's clock, determine liveness. Message
payloads are never inspected, so they can be decoded afterwards.
"""

import itertools
import math
import statistics
from collections import Counter, deque
from dataclasses import dataclass

from yonod_ros.core.frame import Modality
from yonod_ros.sensors.config import SynchronizerConfig

TIMEOUT_PERIODS = 2.5
PAIR_PERIODS = 0.6  # half a period, and some jitter
PERIOD_SAMPLE_COUNT = 6
DEFAULT_PERIOD_S = 1 / 12
MAX_PERIOD_S = 2.0
MAX_SLOWER_STREAM_PERIOD_S = 0.2  # an intermittent stream must not delay a steady one
MAX_REORDERING_S = 0.1  # a larger step back is a time jump, as when a bag loops
STAMP_EPSILON_S = 1e-5
QUEUE_SIZE = 32


@dataclass(frozen=True)
class StampedMessage[T]:
    stamp: float
    arrival_time: float
    payload: T


class MessageQueue[T]:
    """One stream's unprocessed messages, and its recent timing."""

    def __init__(self) -> None:
        self.latest: StampedMessage[T] | None = None
        self.pending: deque[StampedMessage[T]] = deque(maxlen=QUEUE_SIZE)
        self.times: deque[tuple[float, float]] = deque(maxlen=QUEUE_SIZE)  # stamp and arrival
        self.stamp_period = self.arrival_period = 0.0  # 0 until known
        self.processed_until = -math.inf

    @property
    def last_arrival(self) -> float:
        return self.latest.arrival_time if self.latest else -math.inf

    def record_arrival(self, message: StampedMessage[T]) -> None:
        self.latest = message
        self.times.append((message.stamp, message.arrival_time))
        stamps, arrivals = zip(*list(self.times)[-PERIOD_SAMPLE_COUNT:], strict=True)
        self.stamp_period, self.arrival_period = _compute_median_period(stamps), _compute_median_period(arrivals)

    def clear_messages(self) -> None:
        self.times.clear()
        self.pending.clear()
        self.processed_until = -math.inf

    def discard_until(self, stamp: float) -> int:
        """Mark all messages up to `stamp` as processed, and return how many were pending."""
        self.processed_until = stamp
        initial_count = len(self.pending)
        while self.pending and self.pending[0].stamp <= stamp:
            self.pending.popleft()
        return initial_count - len(self.pending)


def _compute_median_period(times: tuple[float, ...]) -> float:
    """The median ignores outages and bursts."""
    return statistics.median_low([after - before for before, after in itertools.pairwise(times)] or [0.0])


class RgbdSynchronizer[T]:
    """Pairs color and depth messages by stamp. All times are in seconds."""

    def __init__(self) -> None:
        self.color: MessageQueue[T] = MessageQueue()
        self.depth: MessageQueue[T] = MessageQueue()
        self.time_jump_count = 0
        # Replaced by a newer frame, without a partner, or received while the modality was none.
        self.drop_counts = Counter(superseded=0, unpaired=0, unusable=0)
        self._first_arrival_after_silence = self._both_alive_since = self._last_match = -math.inf

    def add_message(self, queue: MessageQueue[T], message: StampedMessage[T], config: SynchronizerConfig) -> bool:
        """Add `message` to `queue`. Return False, and ignore it, if its stamp is repeated or out of order."""
        other, now = self._get_other_queue(queue), message.arrival_time
        if queue.latest and message.stamp <= queue.latest.stamp:
            if queue.latest.stamp - message.stamp < MAX_REORDERING_S:
                return False
            self._handle_time_jump(queue, message, config)
        if not self._is_fresh(queue, now, config):
            self._both_alive_since = now
            if not self._is_fresh(other, now, config):
                self._first_arrival_after_silence = now
        queue.record_arrival(message)
        if not self._is_already_processed(queue, message, config):
            queue.pending.append(message)

        tolerance, timeout = self.compute_pairing_tolerance(config), self._compute_timeout(queue, config)
        if self._is_fresh(other, now, config):
            timeout = max(timeout, self._compute_timeout(other, config))
        if any(abs(stamp - message.stamp) <= tolerance and now - arrival <= timeout for stamp, arrival in other.times):
            self._last_match = now
        for pending in (queue.pending, other.pending):
            while pending and now - pending[0].arrival_time > 2 * timeout:
                pending.popleft()
        return True

    def is_in_grace_period(self, now: float, config: SynchronizerConfig) -> bool:
        """Return whether the first image after a silence has just arrived, so that the rest may follow shortly."""
        return now - self._first_arrival_after_silence < config.sensor_timeout / 2

    def is_alive(self, queue: MessageQueue[T], now: float, config: SynchronizerConfig) -> bool:
        """Return whether `queue` has received a message within its timeout at the time `now`."""
        if queue.latest is None or self._is_fresh(queue, now, config):
            return queue.latest is not None
        # When the whole camera stops, its streams end slightly apart, which must not cause a modality switch.
        other = self._get_other_queue(queue)
        ended_together = other.last_arrival - queue.last_arrival < self._compute_timeout(queue, config) / 2
        return ended_together and self._is_fresh(other, now, config)

    def get_unpaired_skew(self, now: float, config: SynchronizerConfig) -> float | None:
        """Return the latest color stamp minus the latest depth stamp, if both streams run but form no pairs."""
        if self.color.latest is None or self.depth.latest is None:
            return None
        if self._last_match < self._both_alive_since:
            unmatched = now - self._both_alive_since >= config.sensor_timeout / 2
        else:  # by arrivals, so that a stream that has just stopped does not count as skewed
            unmatched_for = min(self.color.last_arrival, self.depth.last_arrival) - self._last_match
            unmatched = unmatched_for > max(
                self._compute_timeout(self.color, config), self._compute_timeout(self.depth, config)
            )
        return self.color.latest.stamp - self.depth.latest.stamp if unmatched else None

    def pop_messages(
        self, modality: Modality, config: SynchronizerConfig, drop_stale_frames: bool
    ) -> tuple[StampedMessage[T] | None, StampedMessage[T] | None]:
        """Remove and return the next color and depth message for `modality`; either may be None.

        With `drop_stale_frames` these are the newest, and older ones are dropped.
        """
        if modality is Modality.NONE:
            for queue in (self.color, self.depth):
                self.drop_counts["unusable"] += len(queue.pending)
                queue.pending.clear()
            return None, None
        if modality is Modality.CPPM:
            return self._pop_pair(config, drop_stale_frames)
        if modality is Modality.RGB:
            return self._pop_single(self.color, config, drop_stale_frames), None
        return None, self._pop_single(self.depth, config, drop_stale_frames)

    def _pop_single(
        self, queue: MessageQueue[T], config: SynchronizerConfig, drop_stale_frames: bool
    ) -> StampedMessage[T] | None:
        if not queue.pending:
            return None
        message = queue.pending[-1 if drop_stale_frames else 0]
        self.drop_counts["superseded"] += queue.discard_until(message.stamp) - 1
        # The other sensor's image of this time must not produce a second result after a modality switch.
        self._get_other_queue(queue).discard_until(message.stamp + self.compute_pairing_tolerance(config))
        return message

    def _pop_pair(
        self, config: SynchronizerConfig, drop_stale_frames: bool
    ) -> tuple[StampedMessage[T] | None, StampedMessage[T] | None]:
        tolerance = self.compute_pairing_tolerance(config)
        pairs = []
        for color in self.color.pending if self.depth.pending else ():
            depth = min(self.depth.pending, key=lambda message: abs(message.stamp - color.stamp))
            if abs(depth.stamp - color.stamp) <= tolerance:
                pairs.append((color, depth))
        if not pairs:
            return None, None
        color, depth = pairs[-1 if drop_stale_frames else 0]
        superseded_count = len(pairs) - 1 if drop_stale_frames else 0
        discarded_count = max(self.color.discard_until(color.stamp), self.depth.discard_until(depth.stamp)) - 1
        self.drop_counts["superseded"] += superseded_count
        self.drop_counts["unpaired"] += discarded_count - superseded_count
        return color, depth

    def _handle_time_jump(self, queue: MessageQueue[T], message: StampedMessage[T], config: SynchronizerConfig) -> None:
        self.time_jump_count += 1
        self._last_match = message.arrival_time  # the other stream will follow
        queue.clear_messages()
        other = self._get_other_queue(queue)
        while other.pending and other.pending[-1].stamp > message.stamp + self._compute_timeout(other, config):
            other.pending.pop()

    def _is_already_processed(
        self, queue: MessageQueue[T], message: StampedMessage[T], config: SynchronizerConfig
    ) -> bool:
        """A stamp far behind the last processed one is on another clock, unless the other stream had the same stamp."""
        lag = queue.processed_until - message.stamp
        if lag <= self._compute_timeout(queue, config):
            return lag >= 0
        return any(abs(stamp - message.stamp) < STAMP_EPSILON_S for stamp, _ in self._get_other_queue(queue).times)

    def _is_fresh(self, queue: MessageQueue[T], now: float, config: SynchronizerConfig) -> bool:
        return now - queue.last_arrival <= self._compute_timeout(queue, config)

    def _compute_timeout(self, queue: MessageQueue[T], config: SynchronizerConfig) -> float:
        other, period = self._get_other_queue(queue), min(queue.arrival_period, MAX_PERIOD_S)
        if other.last_arrival >= queue.last_arrival - period:
            period = min(period, max(other.arrival_period, MAX_SLOWER_STREAM_PERIOD_S))
        return max(config.sensor_timeout, TIMEOUT_PERIODS * period)

    def compute_pairing_tolerance(self, config: SynchronizerConfig) -> float:
        """Return the seconds by which the stamps of a pair may differ."""
        periods = [queue.stamp_period for queue in (self.color, self.depth) if queue.stamp_period]
        return min(config.max_skew, PAIR_PERIODS * min(periods, default=DEFAULT_PERIOD_S))

    def _get_other_queue(self, queue: MessageQueue[T]) -> MessageQueue[T]:
        return self.depth if queue is self.color else self.color
