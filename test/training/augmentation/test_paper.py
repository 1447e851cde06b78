"""The paper's augmentation."""

import cv2
import numpy as np
import pytest

from yonod_ros.core.frame import Frame, Modality, normalize_up_vector
from yonod_ros.core.model_spec import PAPER_ENCODING
from yonod_ros.encoding.encoder import Encoder, convert_to_array
from yonod_ros.training.augmentation.paper import apply_paper_augmentation


def encode_dhs_image(frame):
    return convert_to_array(Encoder(PAPER_ENCODING).encode_frame(frame, Modality.DHS)[0]).astype(int)


def test_mirrored_and_cropped_dhs_equals_dhs_of_mirrored_and_cropped_camera(bedroom_view):
    frame = bedroom_view.frame.replace_up(normalize_up_vector((0.1, -0.95, -0.2)))
    (fx, fy, cx, cy), (up_x, up_y, up_z) = frame.intrinsics, frame.up
    intrinsics = (fx, fy, frame.size[0] - 1 - cx - 100, cy - 40)
    expected = encode_dhs_image(Frame(None, frame.depth[:, ::-1][40:, 100:], intrinsics, (-up_x, up_y, up_z)))
    actual = encode_dhs_image(frame)[:, ::-1][40:, 100:]
    assert np.abs(actual - expected)[1:].max() <= 1  # the first row has no angle


def test_apply_paper_augmentation_transforms_boxes_with_image_and_uses_paper_sizes():
    source_image, source_boxes = np.zeros((530, 730, 3), np.uint8), np.array([[250.0, 200, 420, 330]])
    source_image[200:330, 250:420] = 255
    short_edges, aspect_ratios = set(), set()
    for seed in range(70):
        image, [box] = apply_paper_augmentation(source_image, source_boxes, (1333, 800), np.random.default_rng(seed))
        left, top, width, height = cv2.boundingRect((image[..., 0] > 127).view(np.uint8))
        assert box == pytest.approx([left, top, left + width, top + height], abs=1.5)
        short_edges.add(min(image.shape[:2]))
        aspect_ratios.add(round(image.shape[1] / image.shape[0], 1))
    assert short_edges == set(range(480, 801, 32))
    assert len(aspect_ratios) > 4
