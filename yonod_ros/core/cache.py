"""A size-limited disk cache for expensive results. Each entry is a SHA-256 checksum followed by its payload."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from yonod_ros.core.files import compute_sha256
from yonod_ros.core.outputs import write_atomically
from yonod_ros.core.resources import expand_user_path

MAX_CACHE_BYTES = 4 << 30
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    """Return yonod_ros/ under `XDG_CACHE_HOME`, or under ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or expand_user_path("~/.cache"), "yonod_ros")


def format_entry_name(prefix: str, key: str) -> str:
    """Return the file name for the cache `key`. `prefix` tells a reader what the entry holds."""
    return f"{prefix}-{compute_sha256(key.encode())[:32]}"


def load_or_build(entry_name: str, build: Callable[[], bytes]) -> bytes:
    """Return the cached entry `entry_name`. If it is missing or corrupt, call `build` and store the result."""
    if (payload := read_entry(get_cache_directory() / entry_name)) is None:
        store_entry(entry_name, payload := build())
    return payload


def store_entry(entry_name: str, payload: bytes) -> None:
    """Store `payload` as `entry_name`. A read-only or full disk is ignored, since it only costs time later."""
    with contextlib.suppress(OSError):
        write_entry(get_cache_directory() / entry_name, payload)
        _evict_least_recently_used(except_name=entry_name)


def read_entry(path: Path) -> bytes | None:
    """Return the payload of the entry at `path`, or None if it is missing or corrupt."""
    try:
        with path.open("rb") as file:
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return payload if checksum == hashlib.sha256(payload).digest() else None


def write_entry(path: Path, payload: bytes) -> None:
    """Write `payload` with its checksum to `path`, atomically."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines([hashlib.sha256(payload).digest(), payload])


def _evict_least_recently_used(except_name: str) -> None:
    total_bytes = 0
    for path in sorted(get_cache_directory().iterdir(), key=lambda path: -path.stat().st_mtime):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES and path.name != except_name:
            path.unlink()
