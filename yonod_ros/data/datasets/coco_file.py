"""Reads and validates a COCO annotation file."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from yonod_ros.core.errors import MISSPELLING_SIMILARITY, InputError, create_unknown_name_error, find_closest_name
from yonod_ros.core.files import annotate_file_errors, read_json
from yonod_ros.core.validation import Integer, Number, String, parse_value

logger = logging.getLogger(__name__)

KEY_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "image_id", "category_id", "width", "height", "iscrowd"), Integer),
    **dict.fromkeys(("name", "file_name", "depth_file"), String),
    **dict.fromkeys(("bbox", "intrinsics"), tuple[Number, Number, Number, Number]),
    "up": tuple[Number, Number, Number],
}
OPTIONAL_KEYS = {
    "images": ("file_name", "depth_file", "intrinsics", "up", "width", "height"),
    "annotations": ("iscrowd",),
}


def read_coco_file(path: Path, image_keys: tuple[str, ...], allow_unlabeled: bool = False) -> dict[str, Any]:
    """Return the contents of the COCO file `path`, in which every image must have `image_keys`."""
    coco_json: dict[str, Any] = read_json(path)
    with annotate_file_errors(path):
        _validate_in_place(coco_json, image_keys, allow_unlabeled)
    for section, known_keys in OPTIONAL_KEYS.items():
        for key in sorted({key for entry in coco_json[section] for key in entry} - KEY_TYPES.keys()):
            if find_closest_name(key, known_keys, MISSPELLING_SIMILARITY):
                logger.warning(
                    "%s: ignored in %s: %s", path, section, create_unknown_name_error("key", key, known_keys)
                )
    return coco_json


def _validate_in_place(coco_json: Any, image_keys: tuple[str, ...], allow_unlabeled: bool) -> None:
    """Check the required keys and the ids, and convert each value to its type, such as "1" to 1."""
    required = {"images": image_keys, "annotations": ("image_id", "category_id", "bbox"), "categories": ("id", "name")}
    for section, keys in required.items():
        entries = coco_json.get(section) if isinstance(coco_json, dict) else None
        if not isinstance(entries, list) or not (entries or (allow_unlabeled and section != "images")):
            raise InputError(f"a COCO file needs a list of '{section}' that is not empty")
        for index, entry in enumerate(entries):
            if missing := [key for key in keys if not isinstance(entry, dict) or key not in entry]:
                raise InputError(f"{section}[{index}] has no '{missing[0]}'")
            optional = [key for key in OPTIONAL_KEYS.get(section, ()) if entry.get(key) not in (None, "", [])]
            for key in (*keys, *optional):
                raw_value = int(entry[key]) if key == "iscrowd" and isinstance(entry[key], bool) else entry[key]
                value = parse_value(KEY_TYPES[key], raw_value, f"{section}[{index}].{key}")
                entry[key] = list(value) if isinstance(value, tuple) else value
    for key, section in (("image_id", "images"), ("category_id", "categories")):
        ids = Counter(entry["id"] for entry in coco_json[section])
        if len(ids) < len(coco_json[section]):
            raise InputError(f"{section} has the id {ids.most_common(1)[0][0]} more than once")
        for index, annotation in enumerate(coco_json["annotations"]):
            if annotation[key] not in ids:
                raise InputError(f"annotations[{index}] has {key} {annotation[key]}, which the file does not list")
