"""Track ids from frame to frame."""

import numpy as np

from test_support.frames import downsample_frame
from test_support.messages import create_camera_messages
from test_support.stream_harness import StreamHarness
from yonod_ros import Detection, Frame, Modality
from yonod_ros.pipeline.tracking import Tracker

BLANK = np.zeros((480, 640, 3), np.uint8)
CHAIR = ("chair", 100, 200)


def track_objects(*steps, images=None):
    """Return the ids at each of `steps`: a stamp, its objects as (label, left, top), and optionally a modality."""
    tracker, ids_by_step = Tracker(), []
    for index, (stamp, objects, *modality) in enumerate(steps):
        detections = [Detection(label, 0.9, (x, y, x + 60, y + 90)) for label, x, y in objects]
        frame = Frame(images[index] if images else BLANK, stamp=stamp)
        ids_by_step.append(
            [detection.id for detection in tracker.assign_ids(frame, Modality(*modality or ["rgb"]), detections, 2.0)]
        )
    return ids_by_step


def test_id_survives_short_occlusion_and_is_never_reused():
    assert track_objects((1, [CHAIR]), (1.5, []), (2.5, [CHAIR]), (5, []), (5.1, [CHAIR])) == [
        ["1"],
        [],
        ["1"],
        [],
        ["2"],
    ]


def test_id_survives_slow_model_but_not_outage():
    assert track_objects((1, [CHAIR]), (5, [CHAIR]), (9, [CHAIR]), (60, [CHAIR])) == [["1"], ["1"], ["1"], ["2"]]


def test_time_jump_discards_tracks():
    assert track_objects((5, [CHAIR]), (5.1, [CHAIR]), (1, [CHAIR]), (1.1, [CHAIR])) == [["1"], ["1"], ["2"], ["2"]]


def test_label_may_change_with_modality_except_for_person():
    assert track_objects((1, [CHAIR]), (1.5, []), (2, [("stool", 100, 200)], "dhs"))[-1] == ["1"]
    assert track_objects((1, [CHAIR]), (1.5, []), (2, [("stool", 100, 200)]))[-1] == ["2"]
    assert track_objects((1, [CHAIR]), (1.1, [("person", 100, 200)]), (1.2, [CHAIR])) == [["1"], ["2"], ["1"]]


def test_crossing_people_keep_their_ids():
    steps = [
        (1 + step / 15, [("person", 100 + 12 * step, 200), ("person", 400 - 12 * step, 200)]) for step in range(25)
    ]
    assert track_objects(*steps) == [["1", "2"]] * 25


def test_motion_compensation_follows_camera_without_detections(bedroom_view):
    images = [np.roll(bedroom_view.frame.rgb, 70 * step, 1) for step in range(4)]
    steps = (1, [CHAIR, ("chair", 170, 200)]), (1.2, []), (1.4, []), (1.6, [("chair", 380, 200), ("chair", 310, 200)])
    assert track_objects(*steps, images=images)[-1] == ["2", "1"]


def test_time_jump_gives_new_ids_and_unstamped_frames_are_independent(pipeline, bedroom_view):
    harness, frame = StreamHarness(pipeline), downsample_frame(bedroom_view.frame)
    first, second, looped = (
        harness.send_and_wait(create_camera_messages(frame, stamp)).result.detections for stamp in (9, 9.15, 1)
    )
    assert {detection.id for detection in first} == {detection.id for detection in second} != set()
    assert not {detection.id for detection in first} & {detection.id for detection in looped}
    assert pipeline(frame) == pipeline(frame)
