"""From a frame's candidates to its reported detections: thresholds, duplicates and, in a stream, tracks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.result import Detection
from yonod_ros.pipeline.duplicates import find_duplicates
from yonod_ros.pipeline.track_filter import WEAK_SCORE_FACTOR, TrackFilter
from yonod_ros.pipeline.tracking import Tracker

type Selection = dict[int, Detection]  # best first, by the index of the candidate

# A lower threshold asks for every hypothesis, as evaluation does. Duplicates are then kept, but ranked low.
MIN_DEDUPLICATED_THRESHOLD = 0.1
DUPLICATE_SCORE_RANGE = (0.225, 0.3)  # that higher scores are compressed into


class ScoreThresholds(NamedTuple):
    default: float
    by_label: Mapping[str, float]

    @property
    def lowest(self) -> float:
        return min([self.default, *self.by_label.values()])

    @property
    def lowest_in_stream(self) -> float:
        """The lowest score of a candidate that can continue a track."""
        return self.lowest * WEAK_SCORE_FACTOR

    def get_threshold(self, label: str) -> float:
        return self.by_label.get(label, self.default)


def select_detections(candidates: list[Detection], thresholds: ScoreThresholds) -> Selection:
    """Return the detections of a frame that is judged alone. `candidates` are best first."""
    duplicates, selection = find_duplicates(candidates), {}
    for index, candidate in enumerate(candidates):
        threshold = thresholds.get_threshold(candidate.label)
        # A better box that is below the threshold of its class is not reported, so it hides nothing.
        if duplicates.get(index) in selection:
            if threshold >= MIN_DEDUPLICATED_THRESHOLD:
                continue
            low, high = DUPLICATE_SCORE_RANGE
            candidate = replace(candidate, score=min(candidate.score, low + (high - low) * candidate.score))
        if candidate.score >= threshold:
            selection[index] = candidate
    return _sort_by_score(selection)


class StreamSelector:
    """Selects the detections of one camera's stream, and gives them ids."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._filter = TrackFilter()
        self._thresholds: ScoreThresholds | None = None

    def select_detections(
        self, frame: Frame, modality: Modality, candidates: list[Detection], thresholds: ScoreThresholds, timeout: float
    ) -> Selection:
        """Return the detections of `frame`, from its `candidates`, which are best first.

        A track that is unmatched for `timeout` seconds is discarded.
        """
        if thresholds != self._thresholds:  # a track that was reported under the old ones must reach the new ones
            self._filter, self._thresholds = TrackFilter(), thresholds
        relative_scores = {
            index: relative_score
            for index, candidate in enumerate(candidates)
            if (relative_score := candidate.score / max(thresholds.get_threshold(candidate.label), 1e-6))
            >= WEAK_SCORE_FACTOR
        }
        order = sorted(relative_scores, key=lambda index: (relative_scores[index] < 1, index))
        duplicates = find_duplicates([candidates[index] for index in order])
        label_scores = {index: [(candidates[index].label, candidates[index].score)] for index in order}
        for position, original_position in duplicates.items():
            # A duplicate scores higher only if it is below the threshold of its class, and then it must not win.
            [(other_label, score)], scores = label_scores.pop(order[position]), label_scores[order[original_position]]
            scores.append((other_label, min(score, scores[0][1])))
        strong_count = sum(relative_scores[index] >= 1 for index in label_scores)
        tracked = self.tracker.assign_ids(
            frame, modality, [candidates[index] for index in label_scores], timeout, strong_count
        )
        self._filter.keep_tracks(self.tracker.track_ids)
        selection, stamp = {}, frame.stamp or 0.0
        for (index, scores), detection in zip(label_scores.items(), tracked, strict=True):
            if detection.id and (
                label := self._filter.update_track(
                    detection.id, scores, relative_scores[index], stamp, self.tracker.period
                )
            ):
                selection[index] = replace(
                    detection, label=label, score=max(detection.score, thresholds.get_threshold(label))
                )
        return _sort_by_score(selection)


def _sort_by_score(selection: Selection) -> Selection:
    return dict(sorted(selection.items(), key=lambda item: -item[1].score))
