"""Compact storage of weights."""

import numpy as np
import pytest
import safetensors.numpy

from yonod_ros import InputError
from yonod_ros.inference.weight_compression import compress_weights, decompress_weights


def test_compression_scales_each_row_separately():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((4, 64), np.float32) * np.float32([[100], [1], [1e-4], [0]])
    kernel = rng.standard_normal((4, 2, 3, 3), np.float32)
    weights = {"a.weight": matrix, "a.bias": np.ones(4, np.float32), "b.weight": kernel}
    compressed = safetensors.numpy.load(safetensors.numpy.save(compress_weights(weights)))
    assert [compressed[name].dtype for name in weights] == [np.int8, np.float32, np.float16]
    decompressed = decompress_weights(compressed)
    assert decompressed.keys() == weights.keys()
    assert (abs(decompressed["a.weight"] - matrix).max(1) <= abs(matrix).max(1) / 250).all()
    assert np.allclose(decompressed["b.weight"], kernel, rtol=1e-3)
    del compressed["a.weight:scale"]
    with pytest.raises(InputError, match=r"a\.weight has no scales"):
        decompress_weights(compressed)
