"""Duplicates, class thresholds, and which tracks are reported under which label."""

import numpy as np
import pytest

from yonod_ros import Detection, Frame, InputError, Modality
from yonod_ros.pipeline.detection_selection import ScoreThresholds, StreamSelector, select_detections

BOX, SIMILAR_BOX, OTHER_BOX = (100, 100, 200, 300), (105, 110, 205, 300), (400, 100, 500, 300)
THRESHOLDS = ScoreThresholds(0.4, {})
BLANK = np.zeros((480, 640, 3), np.uint8)


def list_labels(*candidates, thresholds=THRESHOLDS):
    return [
        detection.label for detection in select_detections([Detection(*row) for row in candidates], thresholds).values()
    ]


def select_stream(*frames):
    """Return the reported detections for each of `frames`, a list of (label, score), at 30 Hz. All have one box."""
    selector, results = StreamSelector(), []
    for index, rows in enumerate(frames):
        candidates, frame = [Detection(label, score, BOX) for label, score in rows], Frame(BLANK, stamp=1 + index / 30)
        results.append(list(selector.select_detections(frame, Modality.RGB, candidates, THRESHOLDS, 2.0).values()))
    return results


def test_one_object_gets_one_box():
    assert list_labels(("bed", 0.9, BOX), ("sofa", 0.8, SIMILAR_BOX), ("sofa", 0.5, OTHER_BOX)) == ["bed", "sofa"]


@pytest.mark.parametrize("labels", [("person", "chair"), ("bed", "pillow"), ("sofa", "cat")])
def test_object_on_another_stays_separate(labels):
    assert tuple(list_labels((labels[0], 0.9, BOX), (labels[1], 0.8, SIMILAR_BOX))) == labels


@pytest.mark.parametrize("labels", [("table", "chair"), ("kitchen_counter", "kitchen_cabinet"), ("pallet", "crate")])
def test_neighboring_or_unknown_classes_are_duplicates_only_with_same_box(labels):
    assert tuple(list_labels((labels[0], 0.9, BOX), (labels[1], 0.8, (120, 110, 220, 310)))) == labels
    assert list_labels((labels[0], 0.9, BOX), (labels[1], 0.8, SIMILAR_BOX)) == [labels[0]]


def test_evaluation_threshold_keeps_duplicate_below_usual_thresholds():
    candidates = [Detection("bed", 0.9, BOX), Detection("sofa", 0.8, BOX)]
    assert [item.score for item in select_detections(candidates, ScoreThresholds(0.01, {})).values()] == [
        0.9,
        pytest.approx(0.285),
    ]
    assert len(select_detections(candidates, ScoreThresholds(0.15, {}))) == 1


def test_class_below_its_threshold_does_not_label_track():
    selector, thresholds = StreamSelector(), ScoreThresholds(0.3, {"picture": 0.6})
    candidates = [Detection("picture", 0.55, BOX), Detection("tv", 0.45, BOX)]
    for index in range(10):
        selection = selector.select_detections(
            Frame(BLANK, stamp=1 + index / 30), Modality.RGB, candidates, thresholds, 2
        )
    assert [detection.label for detection in selection.values()] == ["tv"]


def test_class_threshold_replaces_default():
    thresholds = ScoreThresholds(0.4, {"person": 0.2, "bed": 0.95})
    candidates = ("bed", 0.9, BOX), ("sofa", 0.8, BOX), ("chair", 0.3, OTHER_BOX), ("person", 0.25, OTHER_BOX)
    assert list_labels(*candidates, thresholds=thresholds) == ["sofa", "person"]


def test_class_thresholds_setting_is_validated_and_applied(pipeline, bedroom_view):
    assert "bed" in {detection.label for detection in pipeline(bedroom_view.frame).detections}
    pipeline.configure(class_thresholds="Bed=1, night stand: .2")
    labels = {detection.label for detection in pipeline(bedroom_view.frame).detections}
    assert ("bed" in labels, "night_stand" in labels) == (False, True)
    for value, message in (("bad=0.5", "bed"), ("bed", "person=0.25"), ("bed=2", "0 to 1")):
        with pytest.raises(InputError, match=message):
            pipeline.configure(class_thresholds=value)


def test_track_is_held_through_weak_frames_but_not_for_good():
    results = select_stream(*[[("chair", 0.6)]] * 5, *[[("chair", 0.22)]] * 40)
    assert [(detection.id, detection.score) for [detection] in results[5:10]] == [("1", 0.4)] * 5
    assert results[-1] == []


def test_weak_candidates_and_single_blips_are_not_reported():
    assert select_stream([], *[[("chair", 0.35)]] * 9, [], [("table", 0.45)], [], []) == [[]] * 14


def test_new_person_is_reported_immediately_and_other_objects_soon():
    assert len(select_stream([], [("person", 0.41)])[1]) == 1
    assert [len(result) for result in select_stream([], *[[("chair", 0.41)]] * 5)] in (
        [0, 0, 0, 1, 1, 1],
        [0, 0, 0, 0, 1, 1],
    )


def test_label_follows_evidence_of_many_frames():
    frames = [[("bed", 0.7)], [("bed", 0.7)], [("sofa", 0.75), ("bed", 0.6)], [("sofa", 0.7)]] * 5 + [
        [("sofa", 0.8)]
    ] * 40
    detections = [detection for [detection] in select_stream(*frames)]
    assert {detection.id for detection in detections} == {"1"}
    assert ({detection.label for detection in detections[:20]}, detections[-1].label) == ({"bed"}, "sofa")
