"""Finds a dataset's images, under the names that labeling tools give them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from yonod_ros.core.errors import InputError

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm")
COLOR_WORDS = {"rgb", "color", "colour"}
FILLER_WORDS = {"image", "images", "img", "imgs", "map", "maps", "frames", "aligned", "to", "registered", "default"}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
_LABEL_STUDIO_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_ROBOFLOW_SUFFIX = re.compile(r"(_(jpe?g|png|bmp|webp))?\.rf\.[0-9a-z]+$", re.IGNORECASE)
_NOT_IN_THE_EXPORT = re.compile(r"^(/|\.\./|\w+:)")


class _Location(NamedTuple):
    """What the directories of a file say, apart from the sensor."""

    split: str | None
    scene: tuple[str, ...]


class ImagePathResolver:
    """`directory` holds the annotation file, and `root` the whole export. `subset` is CVAT's name for the split."""

    def __init__(self, directory: Path, root: Path, subset: str) -> None:
        self._directory, self._root, self._subset = directory, root, subset

    def resolve_path(self, name: str) -> Path:
        """Return the file that an annotation file calls `name`, or raise an `InputError`."""
        relative_path = name.replace("\\", "/")
        if os.path.isfile(self._directory / relative_path):  # noqa: PTH113  Path.is_file raises for a name that is too long
            return self._directory / relative_path
        below_root = (f"images/{self._subset}", "images/default", "images", self._subset, ".")
        candidate_paths = [
            self._directory / relative_path,
            *(self._root / directory / relative_path for directory in below_root),
        ]
        if _NOT_IN_THE_EXPORT.match(relative_path):  # Label Studio writes paths of its own server
            candidate_paths = [self._root / "images" / PurePosixPath(unquote(relative_path).rpartition("?d=")[2]).name]
        for candidate in candidate_paths:
            if path := self._files.get(_normalize_text(str(candidate))) or self._files.get(
                _normalize_text(unquote(str(candidate)))
            ):
                return path
        raise InputError(f"{self._directory / relative_path}: no such file")

    def find_depth_image(self, color_path: Path) -> Path | None:
        """Return the depth image with the name and scene of `color_path`.

        After a tool has flattened the directories, only the name is compared.
        """
        split, scene = self._parse_location(color_path)
        stem = _ROBOFLOW_SUFFIX.sub("", color_path.stem)
        for name in map(_get_frame_key, (stem, _LABEL_STUDIO_PREFIX.sub("", stem))):
            by_scene = self._depth_by_name.get(name, {})
            matches = by_scene.get(scene) or ([] if scene else [path for paths in by_scene.values() for path in paths])
            for expected_split in (split, None):
                match [path for path in matches if split is None or self._parse_location(path).split == expected_split]:
                    case [only]:
                        return only
                    case [first, second, *_]:
                        raise InputError(f"{color_path}: both {first} and {second} match its name")
        return None

    def iterate_depth_images(self) -> Iterator[Path]:
        return filter(self._is_depth, self._files.values())

    @cached_property
    def _depth_by_name(self) -> dict[tuple[str, ...], dict[tuple[str, ...], list[Path]]]:
        """The depth images by frame key, and then by scene."""
        images: dict[tuple[str, ...], dict[tuple[str, ...], list[Path]]] = defaultdict(dict)
        for path in self.iterate_depth_images():
            images[_get_frame_key(path.stem)].setdefault(self._parse_location(path).scene, []).append(path)
        return dict(images)

    @cached_property
    def _files(self) -> dict[str, Path]:
        files, visited = {}, set()
        for directory, children, names in os.walk(self._root, followlinks=True):
            is_new = (real := os.path.realpath(directory)) not in visited  # links may form a loop
            visited.add(real)
            children[:] = sorted(name for name in children if is_new and not name.startswith((".", "__MACOSX")))
            paths = [Path(directory, name) for name in sorted(names) if is_new and not name.startswith(".")]
            files.update({_normalize_text(str(path)): path for path in paths})
        return files

    def _split_path(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self._root).parts if path.is_relative_to(self._root) else (path.name,)

    def _is_depth(self, path: Path) -> bool:
        """By its name, or else by the nearest directory that names a sensor. The first word counts: depth_to_color."""
        if path.suffix.lower() not in DEPTH_SUFFIXES:
            return False
        sensors = (word for part in reversed(self._split_path(path)) for word in _split_words(part) if _is_sensor(word))
        return "depth" in next(sensors, "")

    def _parse_location(self, path: Path) -> _Location:
        directories = [_normalize_text(part) for part in self._split_path(path)[:-1]]
        split = next((SPLIT_NAMES[name] for name in directories if name in SPLIT_NAMES), None)
        scene = [name for name in directories if name not in SPLIT_NAMES and name != _normalize_text(self._subset)]
        return _Location(split, tuple(word for word in _get_frame_key("/".join(scene)) if word not in FILLER_WORDS))


def _is_sensor(word: str) -> bool:
    return word in COLOR_WORDS or "depth" in word


def _get_frame_key(stem: str) -> tuple[str, ...]:
    return tuple(word for word in _split_words(stem) if not _is_sensor(word))


def _split_words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", _normalize_text(text))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()  # macOS stores accents apart from their letters
