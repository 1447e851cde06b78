"""Reads a bundle's fusion weights."""

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors
from yonod_ros.inference.bundle import FUSION_FILE, Bundle
from yonod_ros.inference.weight_integrity import (
    CHECKSUM_KEY,
    STRICT_ZERO_RUN_BYTES,
    deserialize_weights,
    validate_weights,
)

FUSION_FORMAT_VERSION = "1"


def read_fusion_weights(bundle: Bundle) -> dict[str, np.ndarray] | None:
    """Return None if `bundle` has no fusion network, or one for other weights, as after further training."""
    if not (path := bundle.path / FUSION_FILE).is_file():
        return None
    with annotate_file_errors(path):
        weights, metadata = deserialize_weights(path.read_bytes())
        if (version := metadata.get("format_version")) != FUSION_FORMAT_VERSION:
            raise InputError(f"format_version is {version}, and this release reads {FUSION_FORMAT_VERSION}")
        if CHECKSUM_KEY not in metadata:  # the embedding of a class that never occurred in training is zero
            layers = {
                name: value for name, value in weights.items() if name not in ("classes.weight", "domains.weight")
            }
            validate_weights(layers, STRICT_ZERO_RUN_BYTES)
    return weights if metadata.get("weights_sha256") == bundle.file_digest else None
