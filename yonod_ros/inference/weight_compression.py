"""Compact storage of weights. A network computes in float32, whatever type they are stored in."""

from collections.abc import Mapping

import numpy as np

from yonod_ros.core.errors import InputError

SCALE_SUFFIX = ":scale"  # ends the name of a matrix's scales, one for each of its rows
MAX_INT8 = 127


def compress_weights(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `weights` with matrices as int8, and convolutions, which would lose accuracy in int8, as float16."""
    compressed = {name: value.astype(np.float16) if value.ndim > 2 else value for name, value in weights.items()}
    for name, value in weights.items():
        if value.ndim == 2:
            scale = np.abs(value).max(1, keepdims=True).clip(min=1e-20) / MAX_INT8
            compressed[name], compressed[name + SCALE_SUFFIX] = (value / scale).round().astype(np.int8), scale
    return compressed


def decompress_weights(compressed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Invert `compress_weights`."""
    weights = {name: value for name, value in compressed.items() if not name.endswith(SCALE_SUFFIX)}
    for name, value in weights.items():
        if value.dtype == np.int8:
            scale = compressed.get(name + SCALE_SUFFIX)
            if value.ndim != 2 or scale is None or scale.shape != (len(value), 1):
                raise InputError(f"damaged weights ({name} has no scales that fit it)")
            weights[name] = value * scale
        elif value.dtype == np.float16:
            weights[name] = value.astype(np.float32)
    return weights
