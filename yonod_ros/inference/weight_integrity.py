"""Detects corrupt weights, which would otherwise load without an error and detect nothing."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from yonod_ros.core.errors import InputError
from yonod_ros.encoding.arrays import Array, convert_to_numpy

CHECKSUM_KEY = "tensors_sha256"
MAX_ZERO_RUN_BYTES = 32 << 10  # dead channels and the padding rows of converted models give shorter runs
STRICT_ZERO_RUN_BYTES = 1 << 10  # finds a lost 4 KiB disk block, where there is other evidence or no dead channel


def serialize_weights(weights: Mapping[str, Array], metadata: Mapping[str, str] | None = None) -> bytes:
    """Return `weights` as a safetensors file with `metadata` and a checksum."""
    tensors = {name: np.require(convert_to_numpy(value), requirements="C") for name, value in weights.items()}
    checksum = _compute_checksum(safetensors.numpy.save(tensors))
    return safetensors.numpy.save(tensors, {**(metadata or {}), CHECKSUM_KEY: checksum})


def deserialize_weights(file_bytes: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the tensors and the metadata of the safetensors file `file_bytes`.

    Raises:
        InputError: The file is corrupt. One without a checksum gets the checks of `validate_weights` only.
    """
    try:
        weights = safetensors.numpy.load(file_bytes)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:  # the others for a type that NumPy lacks
        raise InputError(f"damaged weights ({error})") from error
    metadata = json.loads(file_bytes[8 : _get_data_offset(file_bytes)]).get("__metadata__") or {}
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != _compute_checksum(file_bytes):
        raise InputError("damaged weights (the tensors do not match their checksum)")
    validate_weights(weights, None if CHECKSUM_KEY in metadata else MAX_ZERO_RUN_BYTES)
    return weights, metadata


def validate_weights(weights: Mapping[str, np.ndarray], max_zero_run_bytes: int | None = MAX_ZERO_RUN_BYTES) -> None:
    """Raise an `InputError` if `weights` hold values that no training produces.

    A block of `max_zero_run_bytes` zeros in a matrix or a kernel counts as such, unless that is None.
    """
    for name, value in weights.items():
        if not np.isfinite(value).all():
            raise InputError(f"damaged weights ({name} holds NaN or infinity)")
        if name.endswith(".running_var") and value.size and (value.min() < 0 or value.max() == 0):
            raise InputError(f"damaged weights (the variances in {name} are not positive)")
        is_layer_weight = name.endswith(".weight") and value.ndim > 1
        if max_zero_run_bytes and is_layer_weight and _has_zero_run(value, max_zero_run_bytes):
            raise InputError(f"damaged weights ({name} holds a block of zeros)")


def _has_zero_run(value: np.ndarray, block_size: int) -> bool:
    data = value.ravel().view(np.uint8)
    blocks = data[: len(data) // block_size * block_size].reshape(-1, block_size)
    return not (data.any() and blocks.any(1).all())


def _get_data_offset(file_bytes: bytes) -> int:
    return 8 + int.from_bytes(file_bytes[:8], "little")


def _compute_checksum(file_bytes: bytes) -> str:
    return hashlib.sha256(memoryview(file_bytes)[_get_data_offset(file_bytes) :]).hexdigest()
