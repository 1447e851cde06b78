"""Locations of the files that are installed with the package."""

import functools
import hashlib
import os
from pathlib import Path

from yonod_ros.core.errors import InputError

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


@functools.cache
def compute_source_digest(*relative_paths: str) -> str:
    """Return the SHA-256 of the source code at `relative_paths` within the package, for use in a cache key.

    Raises:
        FileNotFoundError: A path does not exist.
    """
    paths = [_PACKAGE_DIRECTORY / relative_path for relative_path in relative_paths]
    files = sorted(file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path]))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def expand_user_path(path: str | Path) -> Path:
    """Expand a leading ~ in `path` as a shell does. `Path.expanduser` raises for a name such as ~bags."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_share_directory(name: str) -> Path:
    """Return the directory `name` (models or config) of the checkout, or of the pip or colcon install prefix."""
    if (_PACKAGE_DIRECTORY.parent / "package.xml").is_file():
        return _PACKAGE_DIRECTORY.parent / name
    for prefix in _PACKAGE_DIRECTORY.parents:
        if (candidate := prefix / "share" / _PACKAGE_DIRECTORY.name / name).is_dir():
            return candidate
    raise InputError(f"share/{_PACKAGE_DIRECTORY.name}/{name} is missing from the installation at {_PACKAGE_DIRECTORY}")
