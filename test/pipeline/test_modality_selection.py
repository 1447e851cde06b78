"""The modality state machine."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yonod_ros import Modality, Settings
from yonod_ros.pipeline.modality_selection import ModalitySelector
from yonod_ros.sensors.status import Exposure, SensorStatus

BRIGHT, DIM, BLACK, OVEREXPOSED = Exposure(120), Exposure(6.2), Exposure(2), Exposure(254, saturated_fraction=0.98)
DAY = SensorStatus(BRIGHT, 0.9)


def select_once(status, **settings):
    decision = ModalitySelector().select_modality(status, Settings(**settings), 0.0)
    return decision.modality.value, decision.reason


def select_sequence(sequence, **settings):
    """Return the modality for each status of `sequence`, at 10 steps a second."""
    selector, settings = ModalitySelector(), Settings(**settings)
    return [
        selector.select_modality(status, settings, step / 10).modality.value for step, status in enumerate(sequence)
    ]


def list_switches(modalities):
    return [modality for modality, _ in itertools.groupby(modalities)]


@pytest.mark.parametrize(
    ("exposure", "depth", "expected"),
    [
        (BRIGHT, 0.9, ("cppm", "day")),
        (DIM, 0.9, ("dhs", "dark")),
        (BLACK, 0.9, ("dhs", "dark")),
        (OVEREXPOSED, 0.9, ("dhs", "overexposed")),
        (None, 0.9, ("dhs", "no colour")),
        (BRIGHT, None, ("rgb", "no depth")),
        (BRIGHT, 0.01, ("rgb", "blank depth")),
        (DIM, None, ("rgb", "no depth")),
        (BLACK, None, ("none", "dark, no depth")),
        (OVEREXPOSED, 0.0, ("none", "overexposed, blank depth")),
        (None, None, ("none", "no colour, no depth")),
    ],
)
def test_auto_selects_modality_from_sensor_status(exposure, depth, expected):
    assert select_once(SensorStatus(exposure, depth)) == expected


@pytest.mark.parametrize("modality", ["rgb", "dhs", "cppm"])
def test_day_modality_applies_only_by_day_with_both_sensors(modality):
    assert select_once(DAY, day_modality=modality) == (modality, "day")
    assert select_once(SensorStatus(DIM, 0.9), day_modality=modality)[0] == "dhs"
    assert select_once(SensorStatus(BRIGHT, None), day_modality=modality)[0] == "rgb"


def test_pairing_fault_prevents_cppm():
    assert select_once(SensorStatus(BRIGHT, 0.9, "unsynchronised")) == ("rgb", "unsynchronised")
    assert select_once(SensorStatus(BRIGHT, 0.9, "unaligned"), modality="cppm") == (
        "none",
        "cppm is forced, but: unaligned",
    )


def test_forced_modality_never_falls_back():
    assert select_once(SensorStatus(None, 0.9), modality="rgb") == ("none", "rgb is forced, but: no colour")
    assert select_once(SensorStatus(BRIGHT, 0.0), modality="dhs") == ("none", "dhs is forced, but: blank depth")
    assert select_once(DAY, modality="cppm", rgb_enabled=False) == ("none", "cppm is forced, but: colour disabled")
    assert select_once(SensorStatus(BLACK, 0.9), modality="rgb") == ("rgb", "forced, dark")
    assert select_once(SensorStatus(BLACK, 0.9), modality="dhs") == ("dhs", "forced")


def test_night_and_privacy_are_not_degraded():
    assert not ModalitySelector().select_modality(SensorStatus(BLACK, 0.9), Settings(), 0).is_degraded
    assert not ModalitySelector().select_modality(DAY, Settings(rgb_enabled=False), 0).is_degraded
    assert ModalitySelector().select_modality(SensorStatus(None, 0.9), Settings(), 0).is_degraded


@pytest.mark.parametrize(
    ("faulty_status", "fallback"),
    [(SensorStatus(DIM, 0.9), "dhs"), (SensorStatus(None, 0.9), "dhs"), (SensorStatus(BRIGHT, None), "rgb")],
)
def test_fault_applies_immediately_and_clears_after_dwell_time(faulty_status, fallback):
    assert (
        select_sequence([DAY, faulty_status] + [DAY] * 8, dwell_time=0.45) == ["cppm"] + [fallback] * 6 + ["cppm"] * 3
    )


def test_dwell_time_is_skipped_for_late_or_only_sensor():
    no_sensors = SensorStatus(None, None)
    assert select_sequence([SensorStatus(BRIGHT, None), DAY]) == ["rgb", "cppm"]
    assert select_sequence([DAY, no_sensors, DAY]) == ["cppm", "none", "cppm"]
    assert select_sequence([DAY, SensorStatus(None, 0.9), SensorStatus(BRIGHT, None)]) == ["cppm", "dhs", "rgb"]


def test_noisy_dusk_and_dawn_switch_once_each():
    luma = np.r_[np.linspace(60, 3, 600), np.linspace(3, 60, 600)] + np.random.default_rng(0).uniform(-2.5, 2.5, 1200)
    assert list_switches(select_sequence([SensorStatus(Exposure(level), 0.9) for level in luma])) == [
        "cppm",
        "dhs",
        "cppm",
    ]


def test_hysteresis_prevents_oscillation_of_last_sensor():
    assert list_switches(
        select_sequence([SensorStatus(None, valid_fraction) for valid_fraction in (0.063, 0.047)] * 20)
    ) == ["dhs", "none"]
    assert list_switches(select_sequence([SensorStatus(Exposure(luma), None) for luma in (7, 5)] * 20)) == [
        "rgb",
        "none",
    ]


def test_flickering_light_switches_once():
    assert list_switches(select_sequence([DAY, DAY, DAY, SensorStatus(BLACK, 0.9)] * 20)) == ["cppm", "dhs"]


def test_illuminance_decides_night_with_hysteresis():
    readings = [SensorStatus(BRIGHT, 0.9, illuminance_lux=lux) for lux in (100, 15, 5, 15, 25)]
    assert select_sequence(readings, night_source="illuminance", dwell_time=0) == ["cppm", "cppm", "dhs", "dhs", "cppm"]


def test_illuminance_cannot_enable_black_image_and_falls_back_to_brightness():
    assert select_once(SensorStatus(BLACK, 0.9, illuminance_lux=500), night_source="illuminance")[0] == "dhs"
    assert select_once(SensorStatus(DIM, 0.9, illuminance_lux=500), night_source="illuminance")[0] == "cppm"
    assert select_once(SensorStatus(DIM, 0.9), night_source="illuminance")[0] == "dhs"


@pytest.mark.parametrize(
    ("hours", "hour", "is_night"),
    [
        ("20:00-06:00", 19.99, False),
        ("20:00-06:00", 20, True),
        ("20:00-06:00", 0, True),
        ("20:00-06:00", 6, False),
        ("1:30 - 5:00", 2, True),
        ("1:30 - 5:00", 23, False),
    ],
)
def test_schedule_decides_night(hours, hour, is_night):
    status = SensorStatus(BRIGHT, 0.9, minute_of_day=int(hour * 60))
    assert select_once(status, night_source="schedule", night_hours=hours) == (
        ("dhs", "night") if is_night else ("cppm", "day")
    )


def test_time_jump_resets_selector():
    selector = ModalitySelector()
    selector.select_modality(SensorStatus(BLACK, 0.9), Settings(), 50)
    assert selector.select_modality(DAY, Settings(), 1).modality == "cppm"


any_status = st.builds(
    SensorStatus,
    st.sampled_from([None, BRIGHT, BLACK, OVEREXPOSED, Exposure(15), Exposure(30)]),
    st.sampled_from([None, 0.0, 0.9]),
    st.sampled_from([None, "unsynchronised"]),
)


@given(st.lists(any_status, max_size=40), st.booleans(), st.sampled_from(["cppm", "rgb", "dhs"]))
def test_auto_uses_a_working_sensor_and_never_a_faulty_one(sequence, rgb_enabled, day_modality):
    settings = {"rgb_enabled": rgb_enabled, "day_modality": day_modality, "dark_luma": 20, "light_luma": 40}
    for status, modality in zip(sequence, select_sequence(sequence, **settings), strict=True):
        color = rgb_enabled and status.exposure not in (None, BLACK, OVEREXPOSED)
        depth = bool(status.valid_depth_fraction)
        allowed = {"rgb": color, "dhs": depth, "cppm": color and depth and not status.pairing_fault}
        assert allowed.get(modality, not color and not depth)


@given(st.lists(any_status, max_size=20), st.sampled_from(["cppm", "rgb", "dhs"]))
def test_forced_modality_gives_itself_or_none(sequence, modality):
    assert set(select_sequence(sequence, modality=modality)) <= {modality, "none"}


@given(st.lists(any_status, max_size=20))
def test_history_has_no_effect_after_dwell_time(sequence):
    assert select_sequence(sequence + [DAY] * 12)[-1] == "cppm"


@pytest.mark.parametrize(
    ("trained", "status", "settings", "expected"),
    [
        ("rgb dhs", SensorStatus(BRIGHT, 0.9, "unsynchronised"), {}, ("rgb", "day", False)),
        ("dhs", SensorStatus(None, 0.9), {}, ("dhs", "day", False)),
        ("rgb", SensorStatus(BRIGHT, None), {}, ("rgb", "day", False)),
        ("cppm", DAY, {"day_modality": "rgb"}, ("cppm", "day", False)),
        ("rgb", SensorStatus(DIM, 0.9), {}, ("rgb", "dark, not trained on dhs", True)),
        ("rgb", SensorStatus(BLACK, 0.9), {}, ("none", "dark, not trained on dhs", True)),
        ("dhs", SensorStatus(BRIGHT, None), {}, ("none", "no depth, not trained on rgb", True)),
        ("rgb", DAY, {"modality": "cppm"}, ("cppm", "forced, not trained on cppm", True)),
    ],
)
def test_untrained_modality_is_used_only_when_forced(trained, status, settings, expected):
    decision = ModalitySelector().select_modality(status, Settings(**settings), 0, list(map(Modality, trained.split())))
    assert (decision.modality, decision.reason, decision.is_degraded) == expected
