"""Decompression of bag data within a size limit, so that a small file cannot exhaust the memory."""

import bz2
import functools
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import IO, Any

import lz4.frame
import zstandard
from rosbags.rosbag1 import reader as rosbag1_reader
from rosbags.rosbag2 import reader as rosbag2_reader
from rosbags.rosbag2 import storage_mcap

from yonod_ros.core.errors import InputError

MAX_DECOMPRESSED_BYTES = 256 << 20  # of one message or chunk
MAX_FILE_COMPRESSION_RATIO = 1000  # of a compressed file that is larger than that when decompressed
_READ_SIZE = 1 << 20
_OPEN_BY_FORMAT: dict[str, Callable[[IO[bytes]], Any]] = {
    "bz2": bz2.open,
    "lz4": lz4.frame.open,
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}


class SizeLimitError(InputError):
    """Compressed data expands beyond its limit."""


def decompress_data(compression: str, data: bytes, _declared_size: int = 0) -> bytes:
    """Decompress `data`, whose `compression` is bz2, lz4 or zstd. A size that the file declares is not trusted."""
    if compression == "zstd":
        _validate_size(zstandard.frame_content_size(data), MAX_DECOMPRESSED_BYTES)
    reader = _LimitedReader(_OPEN_BY_FORMAT[compression](io.BytesIO(data)), MAX_DECOMPRESSED_BYTES)
    return b"".join(iter(reader.read, b""))


def limit_rosbags_decompression() -> None:
    """Make rosbags use the limited functions. It has no option for a limit, so its decompressors are replaced."""
    for compression in ("bz2", "lz4"):
        rosbag1_reader.decompressors[compression] = functools.partial(decompress_data, compression)
    for compression in ("lz4", "zstd"):
        storage_mcap.DECOMPRESSORS[compression] = functools.partial(decompress_data, compression)
    vars(rosbag2_reader)["zstd"] = SimpleNamespace(
        decompress=functools.partial(decompress_data, "zstd"), open=_open_zstd_file
    )


class _LimitedReader:
    def __init__(self, stream: IO[bytes], max_bytes: int) -> None:
        self._stream, self._max_bytes, self._byte_count = stream, max_bytes, 0

    def read(self, size: int = _READ_SIZE) -> bytes:
        block = self._stream.read(size)
        self._byte_count += len(block)
        _validate_size(self._byte_count, self._max_bytes)
        return block


@contextmanager
def _open_zstd_file(file: IO[bytes], _mode: str) -> Iterator[_LimitedReader]:
    max_bytes = max(MAX_DECOMPRESSED_BYTES, MAX_FILE_COMPRESSION_RATIO * os.fstat(file.fileno()).st_size)
    yield _LimitedReader(_OPEN_BY_FORMAT["zstd"](file), max_bytes)


def _validate_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise SizeLimitError(f"the bag holds compressed data that expands beyond the limit of {max_bytes >> 20} MiB")
