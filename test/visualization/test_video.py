"""Videos and images on a full disk, which a file size limit simulates."""

import resource
from contextlib import closing, contextmanager

import numpy as np
import pytest

from yonod_ros import InputError
from yonod_ros.core.image_files import write_rgb
from yonod_ros.core.outputs import write_atomically
from yonod_ros.visualization.video import VideoRecorder

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 120, 160, 3), np.uint8)


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_video(path):
    with write_atomically(path) as temporary_path, closing(VideoRecorder(temporary_path)) as video:
        for index, image in enumerate(IMAGES):
            video.add_image(image, index / 5)


@pytest.mark.parametrize(
    ("name", "write_file"), [("a.mp4", write_video), ("a.png", lambda path: write_rgb(path, IMAGES[0]))]
)
@pytest.mark.parametrize("missing_byte_count", [300, 20_000])
def test_incomplete_write_raises_and_keeps_old_file(tmp_path, name, write_file, missing_byte_count):
    write_file(path := tmp_path / name)
    old_bytes = path.read_bytes()
    with limit_file_size(len(old_bytes) - missing_byte_count), pytest.raises((InputError, OSError)):
        write_file(path)
    assert path.read_bytes() == old_bytes
