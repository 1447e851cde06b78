import numpy as np
import pytest

from test_support.encoding import encode_as_paper
from yonod_ros import Frame, Modality
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.encoding.letterbox import Letterbox


def test_encoder_alternates_cppm_pixels_starting_with_color(bedroom_view):
    mixed, depth = encode_as_paper(bedroom_view.frame, Modality.CPPM), encode_as_paper(bedroom_view.frame)
    assert np.array_equal(mixed[::2, ::2], bedroom_view.frame.rgb[::2, ::2])
    assert np.array_equal(mixed[1::2, 1::2], bedroom_view.frame.rgb[1::2, 1::2])
    assert np.array_equal(mixed[::2, 1::2], depth[::2, 1::2])


@pytest.mark.parametrize("source", [(640, 480), (1280, 720), (300, 700), (1, 1), (5000, 3)])
@pytest.mark.parametrize("resize_first", [False, True])
def test_encoder_letterboxes_any_size_and_maps_boxes_to_source(source, resize_first):
    frame = Frame(np.full((*source[::-1], 3), 200, np.uint8), np.ones(source[::-1]), (500, 500, 0, 0))
    image, letterbox = Encoder(EncodingConfig(2, 3, 1, resize_first), (384, 288)).encode_frame(frame, Modality.CPPM)
    assert image.shape == (1, 288, 384, 3)
    assert letterbox == Letterbox(source, (384, 288))
    assert letterbox.map_boxes_to_source(np.array([[-5, 0, *letterbox.content_size]])) == pytest.approx(
        np.array([[0, 0, *source]])
    )
