"""Late fusion, and the selection of the objects to report."""

from test_support.fusion import create_cubes, create_instance_message
from yonod_ros.fusion.late_fusion import fuse_late
from yonod_ros.fusion.merging import select_reported_objects
from yonod_ros.fusion.peers import remap_labels
from yonod_ros.pipeline.detection_selection import ScoreThresholds


def test_late_fusion_merges_match_and_keeps_others():
    ego, peer = create_cubes(("chair", 0.5, 0), ("bed", 0.5, 5)), create_cubes(("chair", 0.5, 0.2), ("chair", 0.5, -5))
    fused = fuse_late(ego, [peer, create_cubes()])
    assert sorted(fused.labels) == ["bed", "chair", "chair"]
    assert 0 < fused.boxes[0, 0] < 0.2
    assert fused.scores[0] > fused.scores[1:].max()


def test_ego_detections_are_never_lost():
    fused = create_cubes(("chair", 0.9, -5), ("tv", 0.8, 9), ("chair", 0.1, 0.1), ("sofa", 0.1, 3))
    reported_objects, ids = select_reported_objects(
        fused,
        create_cubes(("chair", 0.5, 0), ("bed", 0.5, 5)),
        ["7", "8"],
        ScoreThresholds(0.4, {}),
        ["Chair", "bed", "sofa"],
    )
    assert list(zip(reported_objects.labels, ids, strict=True)) == [("chair", ""), ("bed", "8"), ("chair", "7")]


def test_class_thresholds_apply_to_objects_of_peers():
    fused, thresholds = create_cubes(("tv", 0.8, 9), ("chair", 0.3, 0)), ScoreThresholds(0.4, {"tv": 0.9, "chair": 0.2})
    assert select_reported_objects(fused, create_cubes(), [], thresholds, [])[0].labels.tolist() == ["chair"]


def test_confident_neighbor_does_not_take_id():
    _, ids = select_reported_objects(
        create_cubes(("chair", 0.95, 1), ("chair", 0.05, 0)),
        create_cubes(("chair", 0.5, 0)),
        ["7"],
        ScoreThresholds(0.4, {}),
        [],
    )
    assert ids == ["", "7"]


def test_peer_labels_are_remapped_to_model_labels():
    instances = create_instance_message(
        create_cubes(("couch", 0.5, 0), ("Night Stand", 0.5, 2), ("cat", 0.5, 4))
    ).instances
    assert remap_labels(instances, ("sofa", "night_stand")).objects.labels.tolist() == ["sofa", "night_stand", "cat"]
