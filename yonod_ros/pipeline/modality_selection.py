"""Selects the detector's input modality. It is a pure state machine, which reads no clock and no image."""

import math
from collections.abc import Collection
from dataclasses import replace

from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.settings import Settings, parse_night_hours
from yonod_ros.pipeline.color_assessment import ColorAssessor
from yonod_ros.pipeline.debouncing import FaultDebouncer, HysteresisThreshold, RecurringFaultDebouncer
from yonod_ros.pipeline.decision import Decision
from yonod_ros.sensors.status import STUCK_DEPTH_FRACTION, Fault, SensorStatus

# Each pair holds the level at which a fault begins, and the level at which it ends.
BLACK_LUMA = (6.0, 9.0)
UNSATURATED_FRACTION = (0.1, 0.2)
VALID_DEPTH_FACTORS = (1.0, 1.5)  # of min_valid_depth
CONSTANT_DEPTH_FRACTION = (STUCK_DEPTH_FRACTION, 0.9)
# These occur every night, or on request, so they do not count as degraded.
EXPECTED_FAULTS = (Fault.DARK, Fault.NIGHT, Fault.NOISY_COLOR, Fault.UNEVEN_EXPOSURE, Fault.COLOR_DISABLED)
DAY_MODALITY_PREFERENCE = (Modality.CPPM, Modality.RGB, Modality.DHS)


class ModalitySelector:
    """Leaves a bad input immediately and returns to it after a dwell time, so that the modality does not oscillate."""

    def __init__(self) -> None:
        self.clear_history()

    def clear_history(self) -> None:
        """Discard all history."""
        self._color = FaultDebouncer(startup_fault=Fault.NO_COLOR)
        self._depth = FaultDebouncer(startup_fault=Fault.NO_DEPTH)
        self._night, self._pairing, self._poor_color = (
            FaultDebouncer(),
            RecurringFaultDebouncer(),
            RecurringFaultDebouncer(),
        )
        self._color_assessor = ColorAssessor()
        self._dark, self._black, self._overexposed = (HysteresisThreshold() for _ in range(3))
        self._blank, self._constant = HysteresisThreshold(), HysteresisThreshold()
        self._last_time = -math.inf

    def select_modality(
        self,
        status: SensorStatus,
        settings: Settings,
        now: float,
        trained_modalities: Collection[Modality] = INPUT_MODALITIES,
    ) -> Decision:
        """Return the decision for `status` at `now`, in seconds. A step back in time resets the selector.

        `trained_modalities` are those that the model supports.
        """
        if now < self._last_time:
            self.clear_history()
        self._last_time = now

        current_depth_fault = self._detect_depth_fault(status, settings)
        quality = self._color_assessor.assess_color(status, current_depth_fault, now)
        current_color_fault = self._detect_color_fault(status, settings) or quality.useless_fault
        dwell = settings.dwell_time
        color_fault = self._color.update_fault(current_color_fault, now, dwell)
        depth_fault = self._depth.update_fault(current_depth_fault, now, dwell)
        night_fault = self._night.update_fault(self._detect_night(status, settings), now, dwell)
        # Poor color is treated as night is: depth is preferred, but color still serves if there is no depth.
        poor_fault = None if current_color_fault or night_fault else quality.poor_fault
        night_fault = night_fault or self._poor_color.update_fault(poor_fault, now, dwell)
        pairing_fault = self._pairing.update_fault(status.pairing_fault, now, dwell)
        # A recovered sensor is used without the dwell time while there is no alternative.
        depth_is_needed, color_is_needed = bool(color_fault or night_fault), bool(depth_fault)
        if depth_is_needed:
            depth_fault = self._depth.skip_dwell() or current_depth_fault
        if color_is_needed:
            color_fault = self._color.skip_dwell() or current_color_fault

        if settings.modality != "auto":
            forced = _apply_forced_modality(
                Modality(settings.modality), current_color_fault, current_depth_fault, status.pairing_fault
            )
            return (
                forced
                if forced.modality in (*trained_modalities, Modality.NONE)
                else _replace_untrained_modality(forced, forced.modality)
            )
        # A sensor that the model cannot use has no faults.
        if not any(modality.uses_depth for modality in trained_modalities):
            depth_fault = None
        if not any(modality.uses_rgb for modality in trained_modalities):
            color_fault = night_fault = None
        day_modality = next(
            modality
            for modality in (Modality(settings.day_modality), *DAY_MODALITY_PREFERENCE)
            if modality in trained_modalities
        )
        decision = _select_best_modality(color_fault, depth_fault, night_fault, pairing_fault, day_modality)
        if decision.modality in (*trained_modalities, Modality.NONE):
            return decision
        usable_modalities = [
            modality
            for modality, fault in ((Modality.RGB, current_color_fault), (Modality.DHS, current_depth_fault))
            if not fault
        ]
        return _replace_untrained_modality(
            decision,
            next((modality for modality in usable_modalities if modality in trained_modalities), Modality.NONE),
        )

    def _detect_night(self, status: SensorStatus, settings: Settings) -> Fault | None:
        if settings.night_source == "schedule":
            start, end = parse_night_hours(settings.night_hours)
            minutes_per_day = 24 * 60
            return (
                Fault.NIGHT
                if (status.minute_of_day - start) % minutes_per_day < (end - start) % minutes_per_day
                else None
            )
        if settings.night_source == "illuminance" and status.illuminance_lux is not None:
            level, dark, light = status.illuminance_lux, settings.dark_lux, settings.light_lux
        elif status.exposure is not None:
            level, dark, light = status.exposure.luma, settings.dark_luma, settings.light_luma
        else:
            return None
        return Fault.DARK if self._dark.is_low(level, dark, light) else None

    def _detect_color_fault(self, status: SensorStatus, settings: Settings) -> Fault | None:
        if not settings.rgb_enabled:
            return Fault.COLOR_DISABLED
        if status.exposure is None:
            return Fault.NO_COLOR
        is_overexposed = self._overexposed.is_low(1 - status.exposure.saturated_fraction, *UNSATURATED_FRACTION)
        if self._black.is_low(status.exposure.luma, *BLACK_LUMA):
            return Fault.DARK
        return Fault.OVEREXPOSED if is_overexposed else None

    def _detect_depth_fault(self, status: SensorStatus, settings: Settings) -> Fault | None:
        if status.valid_depth_fraction is None:
            return Fault.NO_DEPTH
        low_threshold, high_threshold = (settings.min_valid_depth * factor for factor in VALID_DEPTH_FACTORS)
        is_blank = self._blank.is_low(
            status.valid_depth_fraction, low_threshold, min(high_threshold, (1 + low_threshold) / 2)
        )
        if is_blank or status.valid_depth_fraction == 0:
            return Fault.BLANK_DEPTH
        return (
            Fault.CONSTANT_DEPTH
            if self._constant.is_high(status.constant_depth_fraction, *CONSTANT_DEPTH_FRACTION)
            else None
        )


def _select_best_modality(
    color_fault: Fault | None,
    depth_fault: Fault | None,
    night_fault: Fault | None,
    pairing_fault: Fault | None,
    day_modality: Modality,
) -> Decision:
    if color_fault and depth_fault:
        return Decision(Modality.NONE, (color_fault, depth_fault), is_degraded=True)
    if depth_fault:
        return Decision(Modality.RGB, (depth_fault,), is_degraded=True)
    if fault := color_fault or night_fault:
        return Decision(Modality.DHS, (fault,), is_degraded=fault not in EXPECTED_FAULTS)
    if pairing_fault and day_modality is Modality.CPPM:
        return Decision(Modality.RGB, (pairing_fault,), is_degraded=True)
    return Decision(day_modality)


def _replace_untrained_modality(decision: Decision, substitute: Modality) -> Decision:
    return replace(decision, modality=substitute, is_degraded=True, untrained_modality=decision.modality)


def _apply_forced_modality(
    modality: Modality, color_fault: Fault | None, depth_fault: Fault | None, pairing_fault: Fault | None
) -> Decision:
    """A poor image is the operator's choice. A missing one is an error."""
    color_fault = color_fault if modality.uses_rgb else None
    blocking_faults = (
        color_fault if color_fault in (Fault.NO_COLOR, Fault.COLOR_DISABLED) else None,
        depth_fault if modality.uses_depth else None,
        pairing_fault if modality is Modality.CPPM else None,
    )
    if any(blocking_faults):
        return Decision(Modality.NONE, tuple(filter(None, blocking_faults)), is_degraded=True, forced_modality=modality)
    return Decision(
        modality, (color_fault,) if color_fault else (), is_degraded=bool(color_fault), forced_modality=modality
    )
