"""Decides under which label, and in which frames, a track is reported."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from yonod_ros.core.labels import MOVING_LABELS, normalize_label

SCORE_SMOOTHING_S, LABEL_SMOOTHING_S = 0.3, 2.0
RELABEL_RATIO = 1.5  # of the evidence for another label to that for the present one
# Fractions of the score threshold.
WEAK_SCORE_FACTOR = 0.5  # a detection from this score on can continue a track
HOLD_SCORE_FACTOR = 0.7  # a track is reported until its smoothed score falls below this
IMMEDIATE_SCORE_FACTOR = 1.4  # a new track is reported from its first frame
CONFIRMATION_S = 0.1  # for which a weaker new track must exist


@dataclass
class _TrackEvidence:
    first_stamp: float
    stamp: float
    label: str
    relative_score: float  # smoothed, in units of the score threshold
    evidence_by_label: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    is_reported: bool = False


class TrackFilter:
    """Accumulates the evidence of each track of one camera."""

    def __init__(self) -> None:
        self._tracks: dict[str, _TrackEvidence] = {}

    def keep_tracks(self, track_ids: Collection[str]) -> None:
        """Discard the evidence of all tracks but `track_ids`."""
        self._tracks = {track_id: track for track_id, track in self._tracks.items() if track_id in track_ids}

    def update_track(
        self,
        track_id: str,
        label_scores: Sequence[tuple[str, float]],
        relative_score: float,
        stamp: float,
        period: float,
    ) -> str | None:
        """Add one frame's evidence for a track, and return its label, or None if it is not reported in this frame.

        Args:
            track_id: From the tracker.
            label_scores: The label and score of its detection, and then those of that detection's duplicates.
            relative_score: The detection's score, divided by its threshold.
            stamp: The frame's, in seconds.
            period: The time since the previous frame, which is infinite for the first.
        """
        track = self._tracks.setdefault(track_id, _TrackEvidence(stamp, stamp, label_scores[0][0], relative_score))
        elapsed, track.stamp = stamp - track.stamp, stamp
        track.relative_score += (relative_score - track.relative_score) * -math.expm1(-elapsed / SCORE_SMOOTHING_S)
        evidence = track.evidence_by_label
        for label in evidence:
            evidence[label] *= math.exp(-elapsed / LABEL_SMOOTHING_S)
        for label, score in label_scores:
            evidence[label] += score
        best_label = max(evidence, key=evidence.__getitem__)
        if evidence[best_label] > (RELABEL_RATIO if track.is_reported else 1) * evidence[track.label]:
            track.label = best_label
        if track.is_reported:
            track.is_reported = max(relative_score * HOLD_SCORE_FACTOR, track.relative_score) >= HOLD_SCORE_FACTOR
        elif (
            relative_score >= IMMEDIATE_SCORE_FACTOR
            or period >= CONFIRMATION_S
            or normalize_label(track.label) in MOVING_LABELS
        ):
            track.is_reported = relative_score >= 1
        else:
            track.is_reported = (
                min(relative_score, track.relative_score) >= 1 and stamp - track.first_stamp >= CONFIRMATION_S - period
            )
        return track.label if track.is_reported else None
