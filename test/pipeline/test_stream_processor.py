"""Synchronization, sensor loss and clock faults, on simulated time."""

from collections import Counter

import cv2
import numpy as np
import pytest

from test_support.event_streams import BLACK, BLANK, BRIGHT, EPOCH, WALL, create_events, play_events
from test_support.messages import (
    create_camera_messages,
    create_compressed_image,
    create_illuminance_message,
    create_image_message,
    create_info_message,
    create_raw_image,
    encode_png,
    pack_depth_header,
)
from test_support.stream_harness import StreamHarness, create_stub_pipeline
from yonod_ros import Frame
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage, RecordedEvent


@pytest.mark.parametrize(("offset", "delay"), [(0, 0), (0.004, 0.004), (-0.015, 0), (0.016, 0.03), (0, 0.09)])
def test_each_frame_is_paired_once_despite_stamp_offset(offset, delay):
    playback = play_events(create_events(BRIGHT, 0, 2), create_events(WALL, 0, 2, offset=offset, delay=delay))
    assert playback.modalities == ["cppm"]
    assert [frame_result.stamp for frame_result in playback.results] == pytest.approx(
        EPOCH + np.arange(60) / 30, abs=1e-6
    )


@pytest.mark.parametrize(("color_rate", "depth_rate"), [(15, 30), (30, 15), (6, 30), (30, 90), (25, 30), (5, 5)])
def test_streams_at_different_rates_keep_cppm(color_rate, depth_rate):
    playback = play_events(
        create_events(BRIGHT, 0, 4, color_rate), create_events(WALL, 0, 4, depth_rate, offset=0.003, delay=0.003)
    )
    assert playback.modalities[: -1 if playback.modalities[-1] != "cppm" else None] == ["cppm"]
    assert len(playback.results) >= 4 * min(color_rate, depth_rate) - 1


@pytest.mark.parametrize(("rate", "expected"), [(4, ["cppm", "dhs", "cppm"]), (1, ["cppm", "dhs"])])
def test_slow_color_stream_settles_on_one_modality(rate, expected):
    assert (
        play_events(
            create_events(BRIGHT, 0, 1), create_events(BRIGHT, 1, 8, rate), create_events(WALL, 0, 8)
        ).modalities
        == expected
    )


def test_dhs_runs_at_depth_rate_at_night():
    assert len(play_events(create_events(BLACK, 0, 2, rate=5), create_events(WALL, 0, 2)).results) == 60


@pytest.mark.parametrize("rate", [5, 10, 30, 60])
@pytest.mark.parametrize(
    ("color", "depth", "expected", "reason"),
    [
        (None, WALL, "dhs", "no colour"),
        (BLACK, WALL, "dhs", "dark"),
        (BRIGHT + 135, WALL, "dhs", "overexposed"),
        (BRIGHT, None, "rgb", "no depth"),
        (BRIGHT, BLANK, "rgb", "blank depth"),
    ],
)
def test_results_resume_within_three_periods_after_sensor_fault(rate, color, depth, expected, reason):
    later_streams = [create_events(pixels, 2, 4, rate) for pixels in (color, depth) if pixels is not None]
    playback = play_events(create_events(BRIGHT, 0, 2, rate), create_events(WALL, 0, 2, rate), *later_streams)
    assert (playback.modalities, playback.decisions[-1].reason) == (["cppm", expected], reason)
    assert playback.longest_gap_s <= max(0.3, 3 / rate) - 0.03  # which leaves time to run the network


def test_stream_with_frozen_stamps_counts_as_stopped():
    playback = play_events(
        create_events(BRIGHT, 0, 1), create_events(BRIGHT, 1, 2, stamp=EPOCH + 29 / 30), create_events(WALL, 0, 2)
    )
    assert playback.modalities == ["cppm", "dhs"]
    assert playback.warnings == ["rgb/image: dropped: its stamp has not advanced"]
    assert playback.stream.drop_counts["bad"] == 30


def test_camera_restart_switches_directly_to_none_and_back():
    playback = play_events(
        *(
            create_events(pixels, start, start + 1, delay=delay)
            for start in (0, 60)
            for pixels, delay in ((BRIGHT, 0), (WALL, 0.03))
        )
    )
    assert (playback.modalities, len(playback.results)) == (["cppm", "none", "cppm"], 60)


def test_skewed_clocks_are_never_mixed():
    playback = play_events(
        create_events(BRIGHT, 0, 0.5, offset=50), create_events(BLACK, 0.5, 1, offset=50), create_events(WALL, 0, 1)
    )
    assert "cppm" not in {frame_result.modality for frame_result in playback.results}
    assert {"unsynchronised", "dark"} <= playback.reasons
    assert playback.longest_gap_s < 0.1
    assert "color is ahead by 50." in playback.warnings[0]


def test_delay_of_700_ms_degrades_to_rgb_with_warning():
    playback = play_events(
        create_events(BRIGHT, 0, 4), create_events(WALL, 0, 1), create_events(WALL, 1, 3.3, delay=0.7)
    )
    assert (playback.modalities, playback.decisions[-1].reason) == (["cppm", "rgb"], "unsynchronised")
    assert playback.longest_gap_s < 0.3
    assert "color is ahead by 0.7" in playback.warnings[0] or "color is ahead by 0.6" in playback.warnings[0]


def test_late_stream_gives_one_result_per_stamp_and_mixes_within_timeout():
    streams = create_events(BRIGHT, 0, 2), create_events(WALL, 0, 2, delay=0.3)
    playback = play_events(*streams, drop_stale_frames=False)
    assert [frame_result.stamp for frame_result in playback.results] == pytest.approx(
        EPOCH + np.arange(60) / 30, abs=1e-6
    )
    assert "sensor_timeout" in playback.warnings[0]
    assert play_events(*streams, sensor_timeout=0.7).modalities == ["cppm"]


@pytest.mark.parametrize("start_times", [(3, 8, 13, 18), (20,), range(3, 20)])
def test_intermittent_color_does_not_delay_depth(start_times):
    color_events = [create_events(BRIGHT, start_time, start_time + 1 / 30) for start_time in (0, *start_times)]
    assert play_events(*color_events, create_events(WALL, 0, 25)).longest_gap_s < 0.55


def test_lossy_streams_settle_without_long_gaps():
    rng = np.random.default_rng(0)
    playback = play_events(
        *([event for event in create_events(pixels, 0, 60) if rng.random() < 0.6] for pixels in (BRIGHT, WALL))
    )
    assert len(playback.modalities) <= 15
    assert playback.longest_gap_s < 0.45


def test_slow_streams_pair_within_half_a_period():
    assert (
        play_events(create_events(BRIGHT, 0, 4, 5), create_events(WALL, 0, 4, 5, offset=0.08, delay=0.08))
        .results[-1]
        .modality
        == "cppm"
    )


def test_depth_of_wrong_size_or_order_drops_only_that_frame():
    wrong_size_events = [
        RecordedEvent(
            frame_index / 6 + 0.01, 0, InputTopic.DEPTH, create_image_message(WALL[:4], EPOCH + frame_index / 6 + 0.01)
        )
        for frame_index in range(1, 6)
    ]
    late_events = create_events(WALL, 0.5, 0.5 + 1 / 30, delay=0.05)
    playback = play_events(create_events(BRIGHT, 0, 1), create_events(WALL, 0, 1), wrong_size_events, late_events)
    assert (playback.modalities, len(playback.results), playback.stream.drop_counts["bad"]) == (["cppm"], 30, 6)


def test_zero_stamps_warn_and_use_arrival_times():
    depth_only = play_events(create_events(WALL, 0, 1, stamp=0), drop_stale_frames=False)
    assert (depth_only.modalities, len(depth_only.results)) == (["dhs"], 30)
    assert depth_only.warnings == ["depth/image: its stamps are zero, so arrival times are used instead"]
    assert play_events(create_events(BRIGHT, 0, 1, stamp=0), create_events(WALL, 0, 1, stamp=0)).modalities == ["cppm"]
    assert play_events(create_events(BRIGHT, 0, 1), create_events(WALL, 0, 1, stamp=0)).results[-1].modality == "rgb"


@pytest.mark.parametrize("delay", [0, 0.01, 0.05])
def test_time_jump_resets_modality_history(delay):
    first_loop = create_events(BRIGHT, 0, 1) + create_events(BLACK, 1, 2) + create_events(WALL, 0, 2, delay=delay)
    playback = play_events(
        first_loop, create_events(BRIGHT, 2, 3, offset=-2), create_events(WALL, 2, 3, offset=-2, delay=delay)
    )
    assert playback.modalities == ["cppm", "dhs", "cppm"]
    assert [frame_result.stamp for frame_result in playback.results[-30:]] == pytest.approx(
        EPOCH + np.arange(30) / 30, abs=1e-6
    )


def test_replay_drops_no_frame_during_sensor_timeout():
    playback = play_events(create_events(BRIGHT, 0, 1), create_events(WALL, 0, 2), drop_stale_frames=False)
    assert [frame_result.stamp for frame_result in playback.results] == pytest.approx(
        EPOCH + np.arange(60) / 30, abs=1e-6
    )


def test_newest_frame_supersedes_older_ones(pipeline, bedroom_view):
    harness = StreamHarness(pipeline)
    for frame_index in range(4):
        harness.receive_messages(create_camera_messages(bedroom_view.frame, 1 + frame_index / 30))
    assert harness.send_messages({}).result.stamp == pytest.approx(1.1)
    assert harness.send_messages({}) is None
    assert harness.stream.drop_counts == {"superseded": 3, "unpaired": 0, "unusable": 0, "bad": 0}


def test_invalid_image_is_dropped_counted_and_logged_once(pipeline, bedroom_view):
    harness = StreamHarness(pipeline)
    for frame_index in range(5):
        harness.send_messages({InputTopic.RGB: create_raw_image(WALL, "16UC1")})
        assert (
            harness.send_messages(create_camera_messages(bedroom_view.frame, 1 + frame_index / 15)).result.modality
            == "cppm"
        )
    assert harness.warnings == ["/rgb/image: dropped: encoding '16UC1' is depth: is this the depth topic?"]
    assert harness.stream.drop_counts["bad"] == 5


def test_depth_in_wrong_unit_adds_warning(pipeline, bedroom_view):
    harness = StreamHarness(pipeline)
    harness.send_and_wait(
        create_camera_messages(bedroom_view.frame, 1)
        | {InputTopic.DEPTH: create_image_message(bedroom_view.frame.depth * 1000)}
    )
    assert harness.has_warning("16-bit must be millimeters and float meters")


def test_illuminance_decides_night_until_it_expires():
    playback = play_events(
        create_events(BRIGHT, 0, 13, 10),
        create_events(WALL, 0, 13, 10),
        [RecordedEvent(-1, 0, InputTopic.ILLUMINANCE, create_illuminance_message(1))],
        night_source="illuminance",
    )
    assert playback.modalities == ["dhs", "cppm"]
    assert playback.warnings == ["illuminance: it is silent, so image brightness decides night"]


def test_overload_decodes_each_input_once_per_result(monkeypatch):
    rng = np.random.default_rng(0)
    jpeg = cv2.imencode(
        ".jpg", cv2.resize(rng.integers(60, 200, (8, 8, 3), np.uint8), (1920, 1440), interpolation=cv2.INTER_NEAREST)
    )[1].tobytes()
    depth = pack_depth_header() + encode_png(np.tile(np.arange(2000, 3920, dtype=np.uint16), (1440, 1)))
    decode_counts, decode = Counter(), cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda data, flags: decode_counts.update([len(data)]) or decode(data, flags))
    harness = StreamHarness(create_stub_pipeline())
    harness.receive_messages(
        {InputTopic.DEPTH_INFO: create_info_message(Intrinsics(1500, 1500, 960, 720), (1920, 1440))}
    )
    for batch_index in range(3):
        backlog = []
        for frame_index in range(8 * batch_index, 8 * batch_index + 8):
            stamp, harness.now = 1 + frame_index / 30, harness.now + 1 / 30
            backlog += [
                ReceivedMessage(InputTopic.RGB, create_compressed_image("jpeg", jpeg, stamp), harness.now),
                ReceivedMessage(
                    InputTopic.DEPTH, create_compressed_image("16UC1; compressedDepth", depth, stamp), harness.now
                ),
            ]
        harness.stream.receive_messages(backlog)
        result = harness.stream.process_next_frame(harness.now, 0.0).result
        assert (result.modality, result.stamp) == ("cppm", pytest.approx(stamp))
    assert list(decode_counts.values()) == [3, 3]
    assert harness.stream.drop_counts["superseded"] == 21


def test_corrupt_newest_image_falls_back_to_previous_pair():
    harness = StreamHarness(create_stub_pipeline())
    frame = Frame(np.full((8, 8, 3), 120, np.uint8), np.full((8, 8), 2.0), (8, 8, 4, 4))
    corrupt = create_camera_messages(frame, 1.033) | {
        InputTopic.RGB: create_compressed_image("jpeg", b"corrupt", 1.033)
    }
    backlog = [*create_camera_messages(frame, 1).items(), *corrupt.items()]
    harness.stream.receive_messages([ReceivedMessage(topic, message, harness.now) for topic, message in backlog])
    assert harness.send_messages({}).result.stamp == 1
    assert harness.stream.drop_counts["bad"] == 1
