"""RVL, the run-length and variable-length code of compressedDepth (Wilson, 2017)."""

import struct

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import validate_image_size

_SIZE = struct.Struct("<II")
MAX_NIBBLES_PER_INTEGER = 10  # 30 bits, more than a run can need
MAX_BYTES_PER_PIXEL = 5  # a pixel alone in its run: two counts and a 17-bit difference


def decode_rvl(payload: np.ndarray) -> np.ndarray:
    """Decode `payload`, the uint8 data after compressedDepth's header, to (H, W) uint16."""
    if len(payload) < _SIZE.size + 4:
        raise InputError("the RVL data is truncated")
    width, height = _SIZE.unpack_from(payload.data)
    validate_image_size(width, height, "RVL image")
    pixel_count = width * height
    integers = _decode_integers(payload[_SIZE.size :][: MAX_BYTES_PER_PIXEL * pixel_count + 8])

    # The stream repeats: a count of zeros, a count of nonzero pixels, and that many differences.
    starts, position, decoded_count = [], 0, 0
    while decoded_count < pixel_count:
        if position + 2 > len(integers):
            raise InputError("the RVL data is truncated")
        zero_count, nonzero_count = integers.item(position), integers.item(position + 1)
        if zero_count + nonzero_count == 0:
            raise InputError("the RVL data has an empty run")
        starts.append(position)
        position, decoded_count = position + 2 + nonzero_count, decoded_count + zero_count + nonzero_count
    if decoded_count > pixel_count or position > len(integers):
        raise InputError("the RVL runs do not fit the image")

    count_indices = np.add.outer(starts, (0, 1)).ravel()
    zigzag = np.delete(integers[:position], count_indices)
    image = np.zeros(pixel_count, np.uint16)
    values = np.cumsum(((zigzag >> 1) ^ -(zigzag & 1)).astype(np.uint16), dtype=np.uint16)
    image[np.repeat(np.tile((False, True), len(starts)), integers[count_indices])] = values
    return image.reshape(height, width)


def _decode_integers(data: np.ndarray) -> np.ndarray:
    """Read each 32-bit word from its top nibble down. A nibble holds three value bits and a continuation bit."""
    octets = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.zeros(1 + 2 * len(octets), np.uint8)  # the first terminates a nonexistent preceding integer
    nibbles[1::2], nibbles[2::2] = octets >> 4, octets & 15
    is_end = nibbles[1:] < 8
    integers = nibbles[1:][is_end].astype(np.int32)
    # Most numbers are one nibble. For the others, go back from the last, which is the most significant.
    nibble_indices = np.flatnonzero(is_end & (nibbles[:-1] >= 8))
    unfinished_indices = np.flatnonzero(nibbles[:-1][is_end] >= 8)
    for _ in range(MAX_NIBBLES_PER_INTEGER - 1):
        integers[unfinished_indices] = integers[unfinished_indices] << 3 | nibbles[nibble_indices] & 7
        continued = np.flatnonzero(nibbles[nibble_indices - 1] >= 8)
        nibble_indices, unfinished_indices = nibble_indices[continued] - 1, unfinished_indices[continued]
    if len(unfinished_indices):
        raise InputError("the RVL data has a number of more than 30 bits")
    return integers
