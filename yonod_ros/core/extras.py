"""The optional parts of the installation."""

import importlib.util
from typing import Self

from yonod_ros.core.errors import InputError


class MissingExtraError(InputError):
    """A package of an extra is not installed."""

    @classmethod
    def from_package(cls, package: str, extra: str) -> Self:
        return cls(f"this needs {package}: install the extra '{extra}', as in pip install '.[{extra}]'")


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def require_package(package: str, extra: str) -> None:
    """Raise a `MissingExtraError` that names `extra` unless `package` is installed."""
    if not is_installed(package):
        raise MissingExtraError.from_package(package, extra)
