"""Reads and writes a map as JSON: `map_file`, and the objects.json of a replay."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, read_json, write_json
from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.boxes_3d import CENTER, SIZE, YAW
from yonod_ros.core.validation import Fraction, Number, PositiveInteger, PositiveNumber, String, parse_record
from yonod_ros.mapping.map_object import MAX_HIT_COUNT, MIN_CONFIRMED_HIT_COUNT, MapObject
from yonod_ros.mapping.object_map import MAX_OBJECT_COUNT, ObjectMap

FORMAT_VERSION = 1
MAX_FILE_SIZE = 32 << 20
VIEWPOINT_COUNT = 4

type Coordinate = Annotated[Number, Field(ge=-1e8, le=1e8)]
type Position = tuple[Coordinate, Coordinate, Coordinate]


@dataclass(frozen=True)
class ObjectRecord:
    id: String
    label: String
    score: Fraction
    center: Position
    size: tuple[PositiveNumber, PositiveNumber, PositiveNumber]
    orientation: tuple[Number, Number, Number, Number]
    observation_count: PositiveInteger = MIN_CONFIRMED_HIT_COUNT
    viewpoints: Annotated[list[Position], Field(max_length=VIEWPOINT_COUNT)] = field(default_factory=list)
    modalities: list[Modality] = field(default_factory=list)


@dataclass(frozen=True)
class MapRecord:
    format_version: PositiveInteger
    frame_id: String
    objects: Annotated[list[ObjectRecord], Field(max_length=MAX_OBJECT_COUNT)]
    next_id: PositiveInteger = 1


def open_map(frame_id: str, path: Path | None) -> ObjectMap:
    """Return the map in the file `path`, or an empty one in `frame_id` if there is no such file.

    Raises:
        InputError: The file is damaged, or is a map of another frame.
    """
    if path is None or not path.exists():
        return ObjectMap(frame_id)
    if not path.is_file() or path.stat().st_size > MAX_FILE_SIZE:
        raise InputError(f"{path}: map_file must be a file of at most {MAX_FILE_SIZE >> 20} MiB")
    document = read_json(path)
    with annotate_file_errors(path):
        if isinstance(document, dict) and (version := document.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"format_version is {version}, expected a map of format {FORMAT_VERSION}")
        record = parse_record(MapRecord, document)
        if record.frame_id != frame_id:
            raise InputError(f"it is a map of the frame '{record.frame_id}', but map_frame is '{frame_id}'")
        ids = [item.id for item in record.objects]
        if len(set(ids)) < len(ids):
            raise InputError("two objects have the same id")
        next_id = max([record.next_id, *(int(object_id) + 1 for object_id in ids if object_id.isdecimal())])
    return ObjectMap(frame_id, map(_create_object, record.objects), next_id)


def convert_to_json(object_map: ObjectMap) -> dict[str, Any]:
    """Return the document for the confirmed objects of `object_map`."""
    objects = list(map(_convert_object, object_map.list_confirmed_objects()))
    return {
        "format_version": FORMAT_VERSION,
        "frame_id": object_map.frame_id,
        "next_id": object_map.next_id,
        "objects": objects,
    }


def save_map(object_map: ObjectMap, path: Path) -> None:
    """Write `object_map` to `path` atomically."""
    write_json(path, convert_to_json(object_map), indent=None)


def _convert_object(map_object: MapObject) -> dict[str, Any]:
    box, views = map_object.box, map_object.views
    viewpoints = [view.camera_position for view in views[:: math.ceil(len(views) / VIEWPOINT_COUNT)]]
    return {
        "id": map_object.id,
        "label": map_object.label,
        "score": round(map_object.score, 4),
        "center": box[CENTER].round(3).tolist(),
        "size": box[SIZE].round(3).tolist(),
        "orientation": [0.0, 0.0, round(math.sin(box[YAW] / 2), 4), round(math.cos(box[YAW] / 2), 4)],
        "observation_count": round(map_object.hit_count),
        "viewpoints": np.round(viewpoints, 3).tolist(),
        "modalities": sorted(map(str, map_object.modalities)),
    }


def _create_object(record: ObjectRecord) -> MapObject:
    x, y, z, w = record.orientation
    box = np.array([*record.center, *record.size, math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)])
    hit_count = float(min(max(record.observation_count, MIN_CONFIRMED_HIT_COUNT), MAX_HIT_COUNT))
    evidence = {record.label: record.score * hit_count}
    map_object = MapObject(record.id, record.label, box, record.score, [], evidence, hit_count, is_confirmed=True)
    map_object.modalities = set(record.modalities)
    # An object that was added by hand may be approached from any side.
    default_viewpoints = box[CENTER] + 3 * np.array([(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)])
    map_object.seed_views(np.array(record.viewpoints) if record.viewpoints else default_viewpoints)
    return map_object
