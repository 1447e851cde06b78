"""Association, fusion and removal of the map's objects."""

import math

import numpy as np
import pytest

from test_support.mapping import MapHarness, render_bedroom_views
from test_support.tours import list_true_objects
from yonod_ros import InputError
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_items
from yonod_ros.data.simulation.raycast import SceneItem, Solid, VirtualCamera, compute_item_bounds, render_scene
from yonod_ros.mapping import object_map


@pytest.fixture
def harness():
    harness = MapHarness()
    harness.add_views(render_bedroom_views())
    return harness


def create_shift(x, y, yaw=0.0):
    transform = np.eye(4)
    transform[:3, :3], transform[:2, 3] = create_yaw_matrix(yaw), (x, y)
    return transform


def test_each_object_is_mapped_once_at_its_position_and_stands_on_floor(harness):
    true_objects = [(label, center) for label, center in list_true_objects(render_bedroom_views()) if label != "pillow"]
    assert len(true_objects) >= 5
    for label, center in true_objects:
        [map_object] = harness.get_objects(label)
        assert math.dist(map_object.box[:3], center) < 0.35
    [bed] = harness.get_objects("bed")
    assert bed.box[2] - bed.box[5] / 2 == pytest.approx(0, abs=0.03)
    assert math.remainder(bed.box[6], math.pi / 2) == pytest.approx(0, abs=0.06)


def test_ids_survive_leaving_view_other_camera_and_pose_error(harness):
    ids, views = harness.list_ids(), render_bedroom_views()
    away = render_scene(create_bedroom_items(), VirtualCamera((0.5, 1, 1.3), (2, 2.6, 1), (240, 180)), LIGHT_POSITION)
    harness.add_views([away] * 15)
    assert harness.list_ids() == ids
    harness.add_views(views[::-1], create_shift(0.07, -0.07), camera_name="rear")
    assert set(ids) <= set(harness.list_ids())
    assert len(harness.get_objects("bed")) == len(harness.get_objects("chair")) == 1


def test_label_is_evidence_of_all_frames(harness):
    [bed] = harness.get_objects("bed")
    harness.add_views(
        render_bedroom_views()[:3], camera_name="rear", rename_label=lambda label: label.replace("bed", "sofa")
    )
    assert harness.get_objects("bed") == [bed]
    assert len(harness.get_objects("sofa")) <= 1


def test_object_that_is_seen_to_be_gone_is_removed(harness):
    expected = [entry for entry in harness.list_ids() if entry[0] not in ("bed", "pillow")]
    assert harness.get_objects("bed")
    harness.add_views(render_bedroom_views(("bed", "pillow"))[:7])
    assert not harness.get_objects("bed")
    assert set(expected) <= set(harness.list_ids())


def test_hidden_or_undetected_object_is_kept(harness):
    ids, view = harness.list_ids(), render_bedroom_views()[3]
    screen = SceneItem(None, (Solid((0, 0, 1.2), (5, 0.05, 2.4), (0.5, 0.5, 0.5)),), (0, 0.8, 0))
    harness.add_views([render_scene([*create_bedroom_items(), screen], view.camera, LIGHT_POSITION)] * 12)
    harness.add_views([view] * 40, rename_label=lambda _: None)
    assert harness.list_ids() == ids


def test_people_are_not_mapped():
    harness = MapHarness()
    harness.add_views(render_bedroom_views(), rename_label=lambda label: label.replace("chair", "person"))
    assert harness.get_objects("bed")
    assert not harness.get_objects("person")


@pytest.mark.parametrize("jump", [create_shift(0.6, 0.2), create_shift(-2, 3, 0.8)])
def test_localization_jump_moves_objects_instead_of_doubling_them(harness, jump):
    ids, [bed] = harness.list_ids(), harness.get_objects("bed")
    expected_center = jump[:3] @ (*bed.box[:3], 1)
    harness.add_views(render_bedroom_views()[::-1], jump)
    assert set(ids) <= set(harness.list_ids())
    assert harness.get_objects("bed") == [bed]
    assert len(harness.get_objects("chair")) == 1
    assert math.dist(bed.box[:3], expected_center) < 0.2


def test_jump_that_two_cameras_see_is_applied_once():
    harness, views, jump = MapHarness(), render_bedroom_views(), create_shift(-2, 3, 0.8)

    def add_views(selected_views, transform):
        for view in selected_views:
            harness.add_views([view], transform, "front", lambda label: label if label == "bed" else None)
            harness.add_views([view], transform, "rear", lambda label: None if label == "bed" else label)

    add_views([*views, views[-1]], None)
    ids, [dresser] = harness.list_ids(), harness.get_objects("dresser")
    expected_center = jump[:3] @ (*dresser.box[:3], 1)
    add_views([views[-1]] * 5, jump)
    assert math.dist(dresser.box[:3], expected_center) < 0.2  # although it has not been seen since
    add_views(views[::-1], jump)
    assert harness.list_ids() == ids


def test_stationary_cameras_neither_erase_nor_add_objects(harness):
    ids, views = harness.list_ids(), render_bedroom_views()
    harness.add_views([views[-1]] * 7)
    for _ in range(40):
        harness.add_views([views[3]], camera_name="front", rename_label=lambda _: None)
        harness.add_views([views[5]], camera_name="rear", rename_label=lambda _: None)
    assert harness.list_ids() == ids != []


def test_object_count_is_limited(monkeypatch, caplog):
    monkeypatch.setattr(object_map, "MAX_OBJECT_COUNT", 2)
    harness = MapHarness()
    harness.add_views(render_bedroom_views())
    assert len(harness.list_ids()) == 2
    assert caplog.text.count("limit of 2 objects") == 1


@pytest.mark.parametrize("label", ["bed", "dresser", "chair"])
def test_goal_faces_object_from_free_floor(harness, label):
    target, goal = harness.object_map.find_goal(label.title())
    assert target is harness.object_map.find_goal(target.id)[0] is harness.get_objects(label)[0]
    assert math.atan2(target.box[1] - goal.y, target.box[0] - goal.x) == pytest.approx(goal.yaw)
    clearances = {}
    for item in create_bedroom_items()[1:]:
        center, size = compute_item_bounds(item)
        offsets = np.abs(((goal.x, goal.y, 0) - center) @ create_yaw_matrix(item.yaw)) - size / 2
        clearances[item.label] = np.linalg.norm(offsets[:2].clip(0))
    assert min(clearances.values()) > 0.25
    assert clearances[label] < 1.2
    assert max(abs(goal.x), abs(goal.y)) < 2.25


def test_goal_for_unknown_object_names_known_labels(harness):
    with pytest.raises(InputError, match=r"'piano'.*bed"):
        harness.object_map.find_goal("piano")


def test_table_that_is_detected_in_part_gets_its_whole_top():
    legs = (Solid((x, y, 0.35), (0.06, 0.06, 0.7), (0.5, 0.3, 0.1)) for x in (-1.1, 1.1) for y in (-0.4, 0.4))
    table = SceneItem("table", (Solid((0, 0, 0.72), (2.4, 0.9, 0.04), (0.5, 0.3, 0.1)), *legs), (0, 0, 0))
    camera = VirtualCamera((0, 2.2, 1.9), (0, 0, 0.6), (240, 180), 80)
    view = render_scene([create_bedroom_items()[0], table], camera, LIGHT_POSITION)
    [box] = view.boxes
    box[2] = (box[0] + box[2]) / 2
    harness = MapHarness()
    harness.add_views([view] * 5)
    [map_object] = harness.get_objects("table")
    assert map_object.box[[0, 3]] == pytest.approx((0, 2.4), abs=0.25)
