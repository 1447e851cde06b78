"""Saving and loading a map."""

import json
import math

import numpy as np
import pytest

from test_support.mapping import MapHarness, render_bedroom_views
from yonod_ros import InputError
from yonod_ros.mapping.map_file import convert_to_json, open_map, save_map

CHAIR = {
    "id": "7",
    "label": "chair",
    "score": 0.8,
    "center": [1, 2, 0.4],
    "size": [0.5, 0.5, 0.8],
    "orientation": [0, 0, 0, 1],
}
DOCUMENT = {"format_version": 1, "frame_id": "map", "objects": [CHAIR]}


def test_loaded_map_keeps_objects_and_ids_and_answers_queries(tmp_path):
    first = MapHarness()
    first.add_views(render_bedroom_views())
    save_map(first.object_map, path := tmp_path / "new/map.json")
    second = MapHarness(open_map("map", path))
    documents = convert_to_json(second.object_map), json.loads(path.read_text())
    actual, expected = ([item.pop("orientation") for item in document["objects"]] for document in documents)
    assert (documents[0], np.array(actual)) == (documents[1], pytest.approx(np.array(expected), abs=2e-4))
    bed, goal = second.object_map.find_goal("bed")
    assert 1 < math.dist(goal[:2], bed.box[:2]) < 2.6
    second.add_views(render_bedroom_views())
    assert second.list_ids() == first.list_ids() != []


def test_file_with_only_required_keys_opens_and_new_ids_do_not_collide(tmp_path):
    (path := tmp_path / "map.json").write_text(json.dumps(DOCUMENT), encoding="utf-8-sig")
    object_map = open_map("map", path)
    assert (object_map.next_id, object_map.find_goal("7")[0].label) == (8, "chair")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(DOCUMENT)[:-9], "map.json"),
        ("", "map.json"),
        ("[]", "mapping"),
        (json.dumps(DOCUMENT | {"frame_id": "odom"}), "frame 'odom', but map_frame is 'map'"),
        (json.dumps(DOCUMENT | {"format_version": 2}), "format_version is 2"),
        (json.dumps(DOCUMENT | {"objects": [CHAIR, CHAIR]}), "same id"),
        (json.dumps(DOCUMENT | {"objects": [CHAIR | {"center": [1, math.nan, 0]}]}), "center"),
        (json.dumps(DOCUMENT | {"objects": [CHAIR | {"size": [1, 1]}]}), "size"),
    ],
)
def test_damaged_or_foreign_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "map.json").write_text(text)
    with pytest.raises(InputError, match=message):
        open_map("map", path)
