"""The files of a bundle that let OpenVINO run its networks without torch. They hold no weights."""

import os
import shlex
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError, ModelError
from yonod_ros.core.extras import is_installed
from yonod_ros.core.files import annotate_file_errors
from yonod_ros.core.outputs import write_atomically
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.weight_integrity import deserialize_weights, serialize_weights

GRAPH_FORMAT_VERSION = "1"
MAX_ENTRY_BYTES = 256 << 20
_COMPRESSED_SUFFIX = ":zlib"


class GraphFile(NamedTuple):
    blobs: dict[str, bytes]
    arrays: dict[str, np.ndarray]


def write_graph_file(path: Path, content: GraphFile, key: str) -> None:
    """Write `content` to `path` atomically. `key` identifies the model that it is valid for."""
    blobs = {
        name + _COMPRESSED_SUFFIX: np.frombuffer(zlib.compress(blob, 9), np.uint8)
        for name, blob in content.blobs.items()
    }
    metadata = {"format_version": GRAPH_FORMAT_VERSION, "key": key}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_weights(blobs | content.arrays, metadata))


def read_graph_file(path: Path, key: str) -> GraphFile | None:
    """Return None if `path` is missing, or was written with another `key` or format.

    Raises:
        ModelError: The file is damaged.
    """
    if not path.is_file():
        return None
    try:
        with annotate_file_errors(path):
            entries, metadata = deserialize_weights(path.read_bytes())
            if (metadata.get("format_version"), metadata.get("key")) != (GRAPH_FORMAT_VERSION, key):
                return None
            return GraphFile(_decompress_blobs(entries), entries)
    except InputError as error:
        raise ModelError(f"{error}; delete it, and {_format_export_instruction(path.parent)}") from error


def require_graph_export(bundle: Bundle, file_name: str) -> None:
    """Raise a `ModelError` with the command that writes `file_name`, unless torch is here to replace that file."""
    if not is_installed("torch"):
        raise ModelError(
            f"{bundle.path} has no {file_name} for its weights, which it needs without torch; "
            + _format_export_instruction(bundle.path)
        )


def _format_export_instruction(directory: Path) -> str:
    output_directory = directory if os.access(directory, os.W_OK) else f"{directory.name}-exported"
    command = shlex.join(["yonod", "export", "--model", str(directory), "--out", str(output_directory)])
    return f"on any machine with the extra 'export', run: {command}"


def _decompress_blobs(entries: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    try:
        return {
            name.removesuffix(_COMPRESSED_SUFFIX): zlib.decompressobj().decompress(value.tobytes(), MAX_ENTRY_BYTES)
            for name, value in entries.items()
            if name.endswith(_COMPRESSED_SUFFIX)
        }
    except zlib.error as error:
        raise InputError(f"damaged graph ({error})") from error
