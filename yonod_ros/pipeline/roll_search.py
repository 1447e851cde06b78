"""Finds out that a camera is on its side or upside down, when depth is the only source of gravity."""

import math
from collections.abc import Callable, Sequence

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.result import Detection
from yonod_ros.sensors.orientation_cues import rate_orientations

CHECK_PERIOD_S = 1.0
MIN_SCORE = 0.4
# The others are log-likelihoods.
EVIDENCE_PER_SCORE = 7.0  # for the part of each detection's score above MIN_SCORE
CONCLUSIVE_EVIDENCE = 12.0  # of the detections alone; a camera that is not upright almost never reaches it
UPRIGHT_PRIOR = 1.0
INITIAL_CONFIDENCE, DOUBTFUL_CONFIDENCE, MAX_CONFIDENCE = 1.5, 3.0, 15.0


class RollSearch:
    """Accumulates the evidence for a camera's present quarter turn, against the best of the other three.

    Each step is taken only if the previous one leaves doubt: the detections, the scene's geometry, and detections
    in the other orientations.
    """

    def __init__(self) -> None:
        self._confidence = INITIAL_CONFIDENCE
        self._checked_at = -math.inf

    def find_better_up(
        self,
        frame: Frame,
        quarter_turns: int,
        detections: Sequence[Detection],
        detect_with_up: Callable[[Vector], Sequence[Detection]],
    ) -> Vector | None:
        """Return the up vector of another orientation, if the evidence now favors that.

        Args:
            frame: It has depth. A stream is checked once a second, and a frame without a stamp is checked alone.
            quarter_turns: The present orientation, 0..3.
            detections: Those of `frame` in the present orientation.
            detect_with_up: Returns the detections of `frame` for another up vector.
        """
        if frame.stamp is not None and 0 <= frame.stamp - self._checked_at < CHECK_PERIOD_S:
            return None
        if frame.stamp is None or self._checked_at == -math.inf:
            self._confidence = INITIAL_CONFIDENCE
        self._checked_at = -math.inf if frame.stamp is None else frame.stamp
        if (evidence := _compute_evidence(detections)) >= CONCLUSIVE_EVIDENCE:
            self._confidence = min(self._confidence + evidence, MAX_CONFIDENCE)
            return None
        if not (hypotheses := rate_orientations(frame)):
            return None
        ratings = [rating + UPRIGHT_PRIOR * (index == 0) for index, (_, rating) in enumerate(hypotheses)]
        margins = {
            index: self._confidence + ratings[quarter_turns] - rating
            for index, rating in enumerate(ratings)
            if index != quarter_turns
        }
        for index, margin in margins.items():
            if margin < DOUBTFUL_CONFIDENCE:
                advantage = evidence - _compute_evidence(detect_with_up(hypotheses[index].up))
                # Geometry alone never turns the image: the network must also find more.
                margins[index] = margin + advantage if advantage < 0 else max(margin + advantage, 0)
        rival = min(margins, key=margins.__getitem__)
        if margins[rival] >= 0:
            # Doubt does not accumulate, since a still camera repeats the same evidence.
            self._confidence = min(max(margins[rival], INITIAL_CONFIDENCE), MAX_CONFIDENCE)
            return None
        self._confidence = min(INITIAL_CONFIDENCE - margins[rival], MAX_CONFIDENCE)
        return hypotheses[rival].up


def _compute_evidence(detections: Sequence[Detection]) -> float:
    return EVIDENCE_PER_SCORE * sum(max(detection.score - MIN_SCORE, 0) for detection in detections)
