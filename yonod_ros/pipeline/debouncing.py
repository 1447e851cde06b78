"""Hysteresis and dwell times, which keep a decision from oscillating."""

import math

from yonod_ros.sensors.status import Fault

RECURRENCE_DWELL_COUNT = 8


class HysteresisThreshold:
    """A threshold with hysteresis."""

    def __init__(self) -> None:
        self._is_low = False

    def is_low(self, level: float, low_threshold: float, high_threshold: float) -> bool:
        self._is_low = level <= high_threshold if self._is_low else level < low_threshold
        return self._is_low

    def is_high(self, level: float, high_threshold: float, low_threshold: float) -> bool:
        return self.is_low(-level, -high_threshold, -low_threshold)


class FaultDebouncer:
    """Reports a fault immediately, and until it has been absent for the dwell time."""

    def __init__(self, startup_fault: Fault | None = None) -> None:
        self._startup_fault = startup_fault  # a sensor that has not started yet has not failed
        self._fault: Fault | None = None
        self._good_since: float | None = None

    def update_fault(self, fault: Fault | None, now: float, dwell: float) -> Fault | None:
        if fault != self._startup_fault:
            self._startup_fault = None
        if fault:
            self._fault = None if fault in (self._startup_fault, Fault.COLOR_DISABLED) else fault
            self._good_since = None
            return fault
        if self._good_since is None:
            self._good_since = now
        if now - self._good_since >= dwell:
            self._fault = None
        return self._fault

    def skip_dwell(self) -> Fault | None:
        """End the dwell time, and return the fault if it is still present."""
        if self._good_since is not None:
            self._fault = None
        return self._fault


class RecurringFaultDebouncer:
    """As `FaultDebouncer`, but a fault that soon recurs must be absent for `RECURRENCE_DWELL_COUNT` dwell times."""

    def __init__(self) -> None:
        self._debouncer = FaultDebouncer()
        self._last_fault_time = -math.inf
        self._dwell_count = 1

    def update_fault(self, fault: Fault | None, now: float, dwell: float) -> Fault | None:
        if fault:
            time_since_fault, self._last_fault_time = now - self._last_fault_time, now
            if time_since_fault > self._dwell_count * dwell:
                has_recurred = time_since_fault < 2 * RECURRENCE_DWELL_COUNT * dwell
                self._dwell_count = RECURRENCE_DWELL_COUNT if has_recurred else 1
        return self._debouncer.update_fault(fault, now, self._dwell_count * dwell)
