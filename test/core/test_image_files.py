import cv2
import numpy as np
import pytest

from yonod_ros import InputError
from yonod_ros.core.image_files import read_rgb


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.95])
def test_read_rgb_rejects_truncated_file(tmp_path, suffix, fraction):
    file_bytes = cv2.imencode(suffix, np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8))[1]
    file_bytes[: int(len(file_bytes) * fraction)].tofile(path := tmp_path / f"image{suffix}")
    with pytest.raises(InputError, match="corrupt or truncated"):
        read_rgb(path)
