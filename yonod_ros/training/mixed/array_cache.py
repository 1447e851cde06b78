"""A disk cache of memory-mapped arrays, so that resident memory does not grow with the number of frames."""

import contextlib
import fcntl
import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from yonod_ros.core.cache import format_entry_name, get_cache_directory

LAYOUT_FILE = "layout.json"
FORMAT_VERSION = 1

type Arrays = Mapping[str, np.ndarray]


def load_cached_arrays(prefix: str, key: str, generate_chunks: Callable[[], Iterable[Arrays]]) -> dict[str, np.ndarray]:
    """Map the read-only arrays that are cached under `key`.

    On a cache miss, the chunks of `generate_chunks()` are concatenated along axis 0. Processes that request the same
    key wait for the one that writes it.
    """
    directory = get_cache_directory().with_name("yonod_ros_training") / format_entry_name(
        prefix, f"{FORMAT_VERSION} {key}"
    )
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock_file:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        with contextlib.suppress(OSError, ValueError):  # A missing or truncated entry is rebuilt.
            return _map_arrays(directory)
        shutil.rmtree(directory, ignore_errors=True)
        _write_arrays(directory, generate_chunks())
        return _map_arrays(directory)


def _map_arrays(directory: Path) -> dict[str, np.ndarray]:
    layout = json.loads((directory / LAYOUT_FILE).read_bytes())
    return {
        name: np.asarray(np.memmap(directory / name, dtype, "r", shape=tuple(shape)))
        for name, (dtype, shape) in layout.items()
    }


def _write_arrays(directory: Path, chunks: Iterable[Arrays]) -> None:
    directory.mkdir()
    layout: dict[str, tuple[str, list[int]]] = {}
    for chunk in chunks:
        for name, array in chunk.items():
            _, shape = layout.setdefault(name, (array.dtype.str, [0, *array.shape[1:]]))
            shape[0] += len(array)
            with (directory / name).open("ab") as array_file:
                array_file.write(np.ascontiguousarray(array).data)
    (directory / LAYOUT_FILE).write_text(json.dumps(layout))  # Written last: it marks the entry as complete.
