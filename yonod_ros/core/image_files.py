"""Reading and writing image files."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors
from yonod_ros.core.frame import MAX_PIXEL_COUNT, validate_image_size
from yonod_ros.core.outputs import write_atomically

READABLE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP")
WRITABLE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
_MISSING_BLOCK_LEVEL = 128
_JPEG_END = b"\xff\xd9"
# Arbitrary data, before and after each of the eight restart markers.
_JPEG_FILLER = np.frombuffer(
    b"".join(bytes([*range(1, 200), 0xFF, 0xD0 + index]) for index in range(8)) + bytes(range(1, 200)) + _JPEG_END,
    np.uint8,
)


def read_rgb(path: Path) -> np.ndarray:
    """Read the image at `path` as (H, W, 3) uint8 in RGB order."""
    # Depth has no EXIF orientation, so rotating only the color image would break their alignment.
    return cv2.cvtColor(_read_image(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION), cv2.COLOR_BGR2RGB)


def read_depth(path: Path) -> np.ndarray:
    """Read the depth image at `path` as (H, W) uint16 or float32, in the file's units."""
    depth = _read_image(path, cv2.IMREAD_UNCHANGED)
    if depth.ndim != 2 or depth.dtype not in (np.uint16, np.float32):
        channel_count = 1 if depth.ndim == 2 else depth.shape[2]
        raise InputError(
            f"{path}: depth must be one channel of uint16 or float32, got {channel_count} of {depth.dtype}"
        )
    return depth


def read_label_image(path: Path) -> np.ndarray:
    """Read the mask at `path` as (H, W) integers: the values of a grayscale image, or one index for each color."""
    pixels = _read_image(path, cv2.IMREAD_UNCHANGED)
    if pixels.ndim == 2:
        return pixels
    return np.unique(pixels[..., :3] @ (1, 1 << 16, 1 << 32), return_inverse=True)[1].reshape(pixels.shape[:2])


def validate_image_suffix(path: Path) -> None:
    """Raise an `InputError` unless the suffix of `path` names a format that `write_rgb` supports."""
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"{path}: the name must end in an image format: {', '.join(WRITABLE_SUFFIXES)}")


def write_rgb(path: Path, image: np.ndarray) -> None:
    """Write `image`, (H, W, 3) uint8 in RGB order, to `path` atomically."""
    validate_image_suffix(path)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes())


def write_depth(path: Path, depth_m: np.ndarray) -> None:
    """Write `depth_m`, (H, W) in meters, to `path` atomically as a 16-bit PNG in millimeters."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", np.rint(depth_m * 1000).astype(np.uint16))[1].tobytes())


def decode_image(file_bytes: np.ndarray, flags: int) -> np.ndarray:
    """Decode `file_bytes` (uint8) as `cv2.imdecode` does with `flags`, checking the size before allocating pixels."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images; our limit is below its own
            header = Image.open(io.BytesIO(file_bytes.tobytes()), formats=READABLE_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is above the limit of {MAX_PIXEL_COUNT:,} pixels") from error
    except (OSError, ValueError) as error:
        raise InputError(f"not an image in one of the formats {', '.join(READABLE_FORMATS)}") from error
    validate_image_size(*header.size, "image")
    image = cv2.imdecode(file_bytes, flags)
    if image is None or (header.format == "JPEG" and _has_missing_blocks(file_bytes, flags, image)):
        raise InputError("the image is corrupt or truncated")
    return image


def _has_missing_blocks(jpeg_bytes: np.ndarray, flags: int, image: np.ndarray) -> bool:
    """Return whether data was lost from the JPEG that decoded to `image`.

    When libjpeg runs out of data it fills the rest with gray, and OpenCV does not report that. Since an image may
    really end in gray, it is decoded again with more data, which changes only blocks that were missing.
    """
    if not (image[-1, -1] == _MISSING_BLOCK_LEVEL).all() or (end := jpeg_bytes.tobytes().rfind(_JPEG_END)) < 0:
        return False
    extended = cv2.imdecode(np.concatenate([jpeg_bytes[:end], _JPEG_FILLER]), flags)
    return extended is None or not np.array_equal(extended, image)


def _read_image(path: Path, flags: int) -> np.ndarray:
    with annotate_file_errors(path):
        return decode_image(np.fromfile(path, np.uint8), flags)
