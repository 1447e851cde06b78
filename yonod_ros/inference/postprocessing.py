"""Converts a network's raw output to a short list of boxes: thresholding and non-maximum suppression (NMS)."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.model_spec import MAX_DETECTION_COUNT, NMS_IOU
from yonod_ros.encoding.letterbox import Letterbox

MAX_CANDIDATE_COUNT = 1000


class PostprocessOptions(NamedTuple):
    """Which detections to report, and the letterbox that maps them to the source image."""

    letterbox: Letterbox
    threshold: float
    class_mask: np.ndarray  # (classes,) bool
    with_masks: bool = True

    def compute_keep_mask(self, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return which of the detections with the class indices `classes` and `scores` are reported."""
        return self.class_mask[classes] & (scores >= self.threshold)


class DetectionArrays(NamedTuple):
    """N detections, best first, in the pixels of the source image."""

    classes: np.ndarray  # (N,)
    scores: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    masks: np.ndarray | None = None  # (N, H, W) bool
    logits: np.ndarray | None = None  # (N, classes): a dense network's logits in each box's cell

    def render_instance_image(self) -> np.ndarray | None:
        """Return (H, W) uint8, with k where detection k (from 1) is the best that covers the pixel, and 0 elsewhere."""
        if self.masks is None:
            return None
        image = np.zeros(self.masks.shape[1:], np.uint8)
        for instance_index in range(len(self.masks), 0, -1):
            np.copyto(image, instance_index, where=self.masks[instance_index - 1])
        return image


def apply_nms(logits: np.ndarray, boxes: np.ndarray, options: PostprocessOptions) -> DetectionArrays:
    """Threshold a dense network's `logits` (cells, classes) and `boxes` (cells, 4), and apply NMS within each class."""
    threshold = min(max(options.threshold, 1e-6), 1 - 1e-9)
    cells, classes = np.divmod(np.flatnonzero(logits >= math.log(threshold / (1 - threshold))), logits.shape[1])
    all_logits, logits, boxes = logits, logits[cells, classes], options.letterbox.map_boxes_to_source(boxes[cells])
    [candidates] = np.nonzero(options.class_mask[classes] & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1))
    order = candidates[np.argsort(-logits[candidates], kind="stable")[:MAX_CANDIDATE_COUNT]]
    classes, scores, boxes = classes[order], 1 / (1 + np.exp(-logits[order].astype(np.float64))), boxes[order]

    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    keep_indices = np.array(
        cv2.dnn.NMSBoxesBatched(rectangles, scores.tolist(), classes.tolist(), 0, NMS_IOU), int
    ).ravel()[:MAX_DETECTION_COUNT]
    return DetectionArrays(
        classes[keep_indices], scores[keep_indices], boxes[keep_indices], logits=all_logits[cells[order[keep_indices]]]
    )
