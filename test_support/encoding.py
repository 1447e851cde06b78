"""Encoding of test frames."""

from yonod_ros import Modality
from yonod_ros.core.model_spec import PAPER_ENCODING
from yonod_ros.encoding.encoder import Encoder, convert_to_array


def encode_as_paper(frame, modality=Modality.DHS):
    return convert_to_array(Encoder(PAPER_ENCODING).encode_frame(frame, modality)[0]).astype(int)
