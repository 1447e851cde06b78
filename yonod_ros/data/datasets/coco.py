"""Reads COCO JSON with depth: this project's form, and the exports of CVAT, Label Studio and Roboflow."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, read_yaml
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.validation import Nullable, Number, parse_record, parse_value
from yonod_ros.data.datasets import SPLITS
from yonod_ros.data.datasets.coco_file import read_coco_file
from yonod_ros.data.datasets.dataset import (
    Annotation,
    Dataset,
    DatasetRecord,
    NoSuchSplitError,
    find_shared_depth_errors,
)
from yonod_ros.data.datasets.image_paths import SPLIT_NAMES, ImagePathResolver

CAMERA_FILE = "camera.yaml"
UNSPLIT = "all"  # an export that is not split
UNSPLIT_FILE_NAMES = ("result", "annotations", "_annotations.coco", "default")
ROBOFLOW_FILE = "_annotations.coco.json"


@dataclass(frozen=True)
class CameraFile:
    """The schema of camera.yaml: the defaults for images that have no values of their own."""

    intrinsics: Nullable[tuple[Number, Number, Number, Number]] = None
    up: Nullable[tuple[Number, Number, Number]] = None


def find_annotation_files(directory: Path) -> dict[str, list[Path]]:
    """Return the annotation files in `directory` by split, or by subset name where that is not a split."""
    files = defaultdict(list)
    for path in sorted(path for pattern in ("*", "*/*") for path in directory.glob(f"{pattern}.[jJ][sS][oO][nN]")):
        if path.parent != directory and _is_below_root(path):
            files[_parse_split_name(_get_subset_name(path)) or _get_subset_name(path)].append(path)
        elif path.parent == directory and (split := _parse_split_name(path.stem)):
            files[split].append(path)
    return dict(files)


def read_coco_split(directory: Path, split: str, allow_unlabeled: bool = False) -> Dataset:
    """Read `split` of the export in `directory`."""
    files = find_annotation_files(directory)
    if split not in files:
        file_list = ", ".join(str(path) for paths in files.values() for path in paths)
        raise NoSuchSplitError(f"{directory} has no {split} split; one of these can be given itself: {file_list}")
    if len(files[split]) > 1:
        raise InputError(f"{' and '.join(map(str, files[split]))} could each be the {split} split; name the file")
    dataset = read_coco_dataset(files[split][0], allow_unlabeled)
    unsplit = [path for name, paths in files.items() if name not in (*SPLITS, split) for path in paths]
    dataset.warnings += [f"{path} is left out: its name is not train, val or test" for path in unsplit]
    return dataset


def read_coco_dataset(path: Path, allow_unlabeled: bool = False) -> Dataset:
    """Read the whole annotation file `path`."""
    coco_json = read_coco_file(path, image_keys=("id",), allow_unlabeled=allow_unlabeled)
    directory = path.absolute().parent
    root = directory.parent if _is_below_root(directory / path.name) else directory
    resolver = ImagePathResolver(directory, root, _get_subset_name(directory / path.name))
    camera = _read_camera_file(directory / CAMERA_FILE if (directory / CAMERA_FILE).exists() else root / CAMERA_FILE)
    with annotate_file_errors(path):
        category_ids, annotations = _parse_annotations(coco_json)

    dataset = Dataset(str(path), category_ids, [], files=(path,))
    matches_by_name = not any(image.get("depth_file") for image in coco_json["images"])
    for image in coco_json["images"]:
        try:
            rgb, depth = _resolve_image_paths(image, resolver, matches_by_name)
        except InputError as error:
            dataset.errors.append(str(error))
            continue
        size = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
        intrinsics, up = image.get("intrinsics") or camera.intrinsics, image.get("up") or camera.up
        dataset.records.append(
            DatasetRecord(image["id"], rgb, depth, tuple(annotations[image["id"]]), intrinsics, up, size)
        )
    if uncalibrated := [record.depth for record in dataset.records if record.depth and not record.intrinsics]:
        raise InputError(
            f"{len(uncalibrated)} depth images, such as {uncalibrated[0]}, have no intrinsics: "
            f"write `intrinsics: [FX, FY, CX, CY]` in {root / CAMERA_FILE}"
        )
    if matches_by_name:
        dataset.errors += find_shared_depth_errors(dataset.records)
        if not any(record.depth for record in dataset.records):
            dataset.unmatched_depth = next(resolver.iterate_depth_images(), None)
    return dataset


def _parse_split_name(name: str) -> str | None:
    name = re.sub(r"20\d\d$", "", name.lower())  # as in train2017
    return UNSPLIT if name in UNSPLIT_FILE_NAMES else SPLIT_NAMES.get(name)


def _is_below_root(path: Path) -> bool:
    """Return whether `path` is in a subdirectory of its export, as in CVAT's and Roboflow's layouts."""
    directory = path.parent.name.lower()
    return directory == "annotations" or (directory in SPLIT_NAMES and path.name.lower() == ROBOFLOW_FILE)


def _get_subset_name(path: Path) -> str:
    return path.parent.name if path.name.lower() == ROBOFLOW_FILE else path.stem.removeprefix("instances_")


def _read_camera_file(path: Path) -> CameraFile:
    if not path.exists():
        return CameraFile()
    values = read_yaml(path)
    with annotate_file_errors(path):
        return parse_record(CameraFile, values)


def _parse_annotations(coco_json: dict[str, Any]) -> tuple[dict[str, int], dict[int, list[Annotation]]]:
    """Return the id of each class, and the annotations by image id. Names that differ only in spelling are merged."""
    used_ids = {entry["category_id"] for entry in coco_json["annotations"]}
    category_by_key: dict[str, dict[str, Any]] = {}
    # Roboflow adds an unused category for the project, which often has the name of a real one.
    for category in sorted(coco_json["categories"], key=lambda category: category["id"] not in used_ids):
        category_by_key.setdefault(normalize_label(category["name"]), category)
    names = {
        category["id"]: category_by_key[normalize_label(category["name"])]["name"].strip()
        for category in coco_json["categories"]
    }
    canonical_ids = {category["id"] for category in category_by_key.values()}
    annotations = defaultdict(list)
    for entry in coco_json["annotations"]:
        annotation = Annotation(
            names[entry["category_id"]], _compute_axis_aligned_box(entry), bool(entry.get("iscrowd"))
        )
        annotations[entry["image_id"]].append(annotation)
    return {name: category_id for category_id, name in names.items() if category_id in canonical_ids}, annotations


def _compute_axis_aligned_box(entry: dict[str, Any]) -> tuple[float, float, float, float]:
    """CVAT stores a rotated box as it was before the rotation about its center."""
    x, y, width, height = entry["bbox"]
    attributes = entry.get("attributes")
    if not (isinstance(attributes, dict) and attributes.get("rotation")):
        return x, y, width, height
    angle = math.radians(parse_value(Number, attributes["rotation"], "a box's rotation"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    outer_width, outer_height = width * cos + height * sin, width * sin + height * cos
    return x + (width - outer_width) / 2, y + (height - outer_height) / 2, outer_width, outer_height


def _resolve_image_paths(
    image: dict[str, Any], resolver: ImagePathResolver, matches_by_name: bool
) -> tuple[Path | None, Path | None]:
    rgb, depth = (resolver.resolve_path(image[key]) if image.get(key) else None for key in ("file_name", "depth_file"))
    if rgb and matches_by_name:
        depth = resolver.find_depth_image(rgb)
    if not (rgb or depth):
        raise InputError(f"image {image['id']} has neither file_name nor depth_file")
    return None if rgb == depth else rgb, depth  # the labeled image may be the depth image
