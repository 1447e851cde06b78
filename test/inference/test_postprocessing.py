"""Thresholding, NMS and the instance image."""

import numpy as np

from yonod_ros.encoding.letterbox import Letterbox
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions, apply_nms


def test_nms_suppresses_only_within_a_class():
    boxes = np.array([[0, 0, 100, 100], [2, 2, 100, 100], [200, 0, 300, 100], [5, 5, 5, 90]], float)
    logits = np.array([[3, -9], [2, 1], [0, -9], [5, 5]], float)
    options = PostprocessOptions(Letterbox((300, 100), (300, 100)), 0.3, np.ones(2, bool))
    classes, scores, kept_boxes, *_ = apply_nms(logits, boxes, options)
    assert (classes.tolist(), kept_boxes.tolist(), scores[2]) == ([0, 1, 0], boxes[:3].tolist(), 0.5)
    assert apply_nms(logits, boxes, options._replace(threshold=1.0)).classes.size == 0


def test_instance_image_shows_best_detection_on_top():
    masks = np.array([[[1, 1, 0, 0]], [[0, 1, 1, 0]]], bool)
    assert DetectionArrays(None, None, None, masks).render_instance_image().tolist() == [[1, 1, 2, 0]]
