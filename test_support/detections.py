"""Predicates and assertions on detections."""

from unittest import mock

import numpy as np

from yonod_ros.core.labels import CLASS_GROUPS


def compute_iou(first_box, second_box):
    """Return the IoU of two x1, y1, x2, y2 boxes, independently of the code under test."""
    first, second = np.asarray(first_box), np.asarray(second_box)
    intersection = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return intersection / ((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - intersection)


def contains_detection(detections, label, box):
    return any(detection.label == label and compute_iou(detection.box, box) >= 0.5 for detection in detections)


def get_ground_truth_box(sample, label):
    return sample.boxes[sample.labels.index(label)]


def count_depth_matches_of_color(pipeline, frames, min_color_score=0.5):
    """Return how many of the confident NYU15 detections in RGB are also detected in DHS, and their total count."""
    original_modality, matches = pipeline.settings.modality, []
    for frame in frames:
        pipeline.configure(modality="dhs")
        depth_detections = pipeline(frame).detections
        pipeline.configure(modality="rgb")
        matches += [
            contains_detection(depth_detections, detection.label, detection.box)
            for detection in pipeline(frame).detections
            if detection.score >= min_color_score and detection.label in CLASS_GROUPS["NYU15"]
        ]
    pipeline.configure(modality=original_modality)
    return sum(matches), len(matches)


def assert_pipelines_agree(pipeline, reference, frame, modality, tolerance):
    for candidate in (pipeline, reference):
        candidate.configure(modality=modality, score_threshold=0.3)
    # Rounding can move an overlap across the limit for duplicates, so the networks are compared with those kept.
    with mock.patch("yonod_ros.pipeline.detection_selection.find_duplicates", return_value={}):
        assert_matching_detections(pipeline(frame).detections, reference(frame).detections, 0.3, tolerance)


def assert_matching_detections(actual, expected, threshold, tolerance):
    """Assert that each list holds the other's detections, except those that rounding could move across `threshold`."""
    for detections, candidates in ((actual, expected), (expected, actual)):
        confident_detections = [detection for detection in detections if detection.score > threshold + tolerance]
        assert confident_detections
        for detection in confident_detections:
            assert any(
                candidate.label == detection.label
                and abs(candidate.score - detection.score) <= tolerance
                and compute_iou(candidate.box, detection.box) >= 1 - 3 * tolerance
                for candidate in candidates
            ), (detection, candidates)
