"""Sharing and fusing the shipped model's instances, without ROS."""

import dataclasses
import math
import shutil

import cv2
import numpy as np
import pytest
import safetensors.torch

from test_support.commands import run_cli
from test_support.fusion import create_cubes, create_fusion_request, create_instance_message, get_camera_pose
from yonod_ros import Frame, InputError, Pipeline
from yonod_ros.core.geometry.boxes_3d import compute_rotated_iou, transform_boxes
from yonod_ros.core.geometry.transforms import IDENTITY_TRANSFORM, compute_gravity_aligned_pose, create_yaw_matrix
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.simulation.living_room import WALL_CAMERA, create_robot_camera, render_living_room
from yonod_ros.data.simulation.raycast import compute_item_bounds, render_scene
from yonod_ros.fusion.instances import FUSION_CANDIDATES, create_instances
from yonod_ros.fusion.late_fusion import fuse_late
from yonod_ros.fusion.learned_fusion import (
    LearnedFusion,
    compile_learned_fusion,
)
from yonod_ros.fusion.payload import InstanceMessage, deserialize_payload, serialize_payload
from yonod_ros.fusion.peer_fusion import create_payload, fuse_detections
from yonod_ros.fusion.torch_network import create_torch_runner, read_fusion_network
from yonod_ros.inference.bundle import FUSION_FILE, read_bundle
from yonod_ros.training.fusion.samples import FusionSample
from yonod_ros.training.fusion.scene_detections import (
    EVALUATION_SEED_STREAM,
    TRAINING_SEED_STREAM,
    SceneDataset,
    load_scene_detections,
)
from yonod_ros.training.fusion.scenes import split_scene
from yonod_ros.training.fusion.scoring import (
    compute_mean_ap,
    create_evaluation_samples,
    list_fusion_methods,
    match_fused_objects,
)

ROBOT, WALL = render_living_room(create_robot_camera(0)), render_living_room(WALL_CAMERA)


@pytest.fixture(scope="module")
def fusion_pipeline(_loaded_pipeline):
    return Pipeline(sharing=_loaded_pipeline, candidates=FUSION_CANDIDATES)


@pytest.fixture(scope="module")
def learned_fusion(fusion_pipeline):
    return compile_learned_fusion(fusion_pipeline.detector.bundle)


@pytest.fixture(scope="module")
def wall_observation(fusion_pipeline):
    """The wall camera's instances in DHS, as the robot receives them, and their transform."""
    wall = Pipeline(sharing=fusion_pipeline, modality="dhs", candidates=FUSION_CANDIDATES)
    received_message = deserialize_payload(
        create_payload(create_fusion_request(wall, WALL.frame.size, stamp=1.0, frame_id="wall"), wall(WALL.frame))
    )
    return received_message.instances, np.linalg.solve(
        get_camera_pose(ROBOT), get_camera_pose(WALL)
    ) @ received_message.pose


def detect_and_fuse(pipeline, observations, learned_fusion, frame=ROBOT.frame):
    result = pipeline(frame)
    request = create_fusion_request(pipeline, frame.size, observations=observations, learned_fusion=learned_fusion)
    return result, fuse_detections(request, result, get_camera_pose(ROBOT))


def test_corrupt_payload_is_rejected_or_fuses_to_finite_boxes(learned_fusion, wall_observation):
    rng = np.random.default_rng(0)
    valid_payload = serialize_payload(InstanceMessage(wall_observation[0], 1.0, "wall", IDENTITY_TRANSFORM))
    fused_count = 0
    for _ in range(200):
        payload = np.frombuffer(valid_payload, np.uint8).copy()
        payload[rng.integers(len(payload), size=rng.integers(1, 7))] = rng.choice([0, 255, rng.integers(256)])
        try:
            view = deserialize_payload(payload[: rng.integers(4 * len(payload))].tobytes()).instances
        except InputError:
            continue
        results = [fuse_late(wall_observation[0].objects, [view.objects])]
        results += [learned_fusion.fuse_views([view, view])] if learned_fusion.supports_instances(view) else []
        fused_count += len(results) == 2
        for fused in results:
            assert np.isfinite(fused.boxes).all()
            assert ((fused.scores >= 0) & (fused.scores <= 1)).all()
    assert 20 <= fused_count < 200


def test_candidates_do_not_change_detections(pipeline, fusion_pipeline, bedroom_view):
    assert fusion_pipeline(bedroom_view.frame).detections == pipeline(bedroom_view.frame).detections


@pytest.mark.parametrize("method", ["learned", "late", "other weights", "six peers", "no depth"])
def test_fusion_reports_chair_that_only_peer_sees(fusion_pipeline, learned_fusion, wall_observation, method):
    observations = [wall_observation] * (6 if method == "six peers" else 1)
    if method == "other weights":
        observations = [(dataclasses.replace(wall_observation[0], model_id=bytes(8)), wall_observation[1])]
    assert learned_fusion.supports_instances(observations[0][0]) == (method != "other weights")
    frame = Frame(ROBOT.frame.rgb) if method == "no depth" else ROBOT.frame
    result, boxes = detect_and_fuse(fusion_pipeline, observations, None if method == "late" else learned_fusion, frame)

    assert "chair" not in ROBOT.labels
    assert {detection.id for detection in result.detections if detection.box_3d} == {
        fused_object.id for fused_object in boxes
    } - {""}
    for item in WALL.items:
        [(_, _, track_id, box, _)] = [fused_object for fused_object in boxes if fused_object.label == item.label]
        center, size = compute_item_bounds(item)
        yaw = math.atan2(box.rotation[1][0], box.rotation[0][0])
        assert compute_rotated_iou(np.array([*box.center, *box.size, yaw]), np.array([*center, *size, item.yaw])) > 0.4
        assert bool(track_id) == (item.label != "chair" and method != "no depth")


def test_fusion_without_peers_gives_ego_boxes(fusion_pipeline, learned_fusion):
    result, boxes = detect_and_fuse(fusion_pipeline, [], learned_fusion)
    assert boxes
    assert boxes == [
        (detection.label, detection.score, detection.id, detection.box_3d.apply_transform(get_camera_pose(ROBOT)), None)
        for detection in result.detections
    ]


def test_robot_without_depth_takes_up_from_peer(fusion_pipeline, wall_observation):
    empty_observation = (create_instance_message(create_cubes()).instances, IDENTITY_TRANSFORM)
    color_frame = Frame(ROBOT.frame.rgb)
    _, boxes = detect_and_fuse(fusion_pipeline, [empty_observation, wall_observation], None, color_frame)
    assert boxes
    assert boxes == detect_and_fuse(fusion_pipeline, [wall_observation], None, color_frame)[1]


def test_learned_fusion_is_invariant_to_robot_pose(fusion_pipeline, learned_fusion, wall_observation):
    ego = create_instances(fusion_pipeline(ROBOT.frame), ROBOT.frame.size, fusion_pipeline.detector.bundle)
    views = [
        ego,
        wall_observation[0].apply_transform(compute_gravity_aligned_pose(ROBOT.frame.up).T @ wall_observation[1]),
    ]
    world_from_robot = np.eye(4)
    world_from_robot[:3, :3], world_from_robot[:3, 3] = create_yaw_matrix(2.0), (5, -3, 1)
    original = learned_fusion.fuse_views(views)
    transformed = learned_fusion.fuse_views([view.apply_transform(world_from_robot) for view in views])
    assert transformed.scores == pytest.approx(original.scores, abs=0.01)
    assert transformed.boxes[:3, :6] == pytest.approx(
        transform_boxes(original.boxes, world_from_robot)[:3, :6], abs=0.01
    )


@pytest.mark.parametrize(("instance_count", "peer_count"), [(3, 1), (32, 1), (32, 3)])
def test_compiled_network_matches_torch(fusion_pipeline, learned_fusion, wall_observation, instance_count, peer_count):
    bundle, view = fusion_pipeline.detector.bundle, wall_observation[0]
    view = dataclasses.replace(
        view, objects=view.objects.select_rows(slice(instance_count)), features=view.features[:instance_count]
    )
    views = [view.apply_transform(np.eye(4) + np.eye(4, k=3) * index / 10) for index in range(1 + peer_count)]
    actual = learned_fusion.fuse_views(views)
    expected = LearnedFusion(create_torch_runner(read_fusion_network(bundle)), bundle).fuse_views(views)
    assert actual.scores == pytest.approx(expected.scores, abs=1e-4)
    assert actual.boxes[:3] == pytest.approx(expected.boxes[:3], abs=1e-3)


def test_scoring_counts_duplicate_and_wrong_class_as_false():
    ground_truth = create_cubes(("bed", 1, 0), ("bed", 1, 5))
    predictions = create_cubes(("bed", 0.9, 0.5), ("bed", 0.8, 0), ("sofa", 0.7, 5), ("bed", 0.6, 5.7), ("bed", 0.5, 5))
    matches = match_fused_objects(
        [FusionSample([], ground_truth.labels, ground_truth.boxes)], lambda _: predictions, ["bed", "sofa"]
    )
    assert matches.predictions["is_true_positive"].tolist() == [True, False, False, False, True]
    assert compute_mean_ap(matches) == pytest.approx([75], abs=0.5)


def test_shipped_learned_fusion_beats_late_fusion_and_single_camera(fusion_pipeline, learned_fusion):
    samples = create_evaluation_samples(
        load_scene_detections(fusion_pipeline, SceneDataset(EVALUATION_SEED_STREAM, 7), 12)
    )
    alone, late, learned_map = (
        compute_mean_ap(match_fused_objects(samples, method, fusion_pipeline.detector.labels))[0]
        for method in list_fusion_methods(learned_fusion).values()
    )
    assert alone + 10 < late < learned_map


def test_split_scene_boxes_match_whole_frame(bedroom_view, tmp_path):
    item = bedroom_view.items[bedroom_view.labels.index("bed")]
    is_bed = render_scene([item], bedroom_view.camera, (0, 0, 2)).frame.depth == bedroom_view.frame.depth
    cv2.imwrite(str(tmp_path / "labels.png"), is_bed.astype(np.uint8))
    scene = split_scene(bedroom_view, tmp_path / "labels.png", np.random.default_rng(0))
    left, right = (view.visible_mask for view in scene.views[:2])
    assert (left & right).any()
    assert (left != right).any()
    bed = scene.boxes[scene.labels == "bed"][0, :3] @ scene.views[0].pose[:3, :3]
    true_center = (compute_item_bounds(item)[0] - bedroom_view.camera.position) @ bedroom_view.camera.rotation
    assert math.dist(bed, true_center) < 0.15


def test_training_writes_bundle_with_fusion_network(tmp_path, capsys, fusion_pipeline):
    options = ("rooms=2", "validation_rooms=1", "steps=5", "batch_size=2")
    command = ("train", "fusion", f"out={tmp_path}", *options)
    assert run_cli(*command) == 0
    printed = capsys.readouterr()
    assert "3D mAP in other simulated rooms" in printed.out
    assert "no scene has a true box of person" in printed.err
    bundle = read_bundle(tmp_path)
    assert (bundle.digest, bool(read_fusion_network(bundle))) == (fusion_pipeline.detector.bundle.digest, True)
    assert run_cli(*command) == 2
    assert "already holds a model" in capsys.readouterr().err


def test_scene_labels_are_mapped_to_model_labels(fusion_pipeline, labeled_room, tmp_path):
    dataset = open_dataset(labeled_room, ["train"])
    records = [
        dataclasses.replace(
            record,
            annotations=[annotation._replace(label=annotation.label.upper()) for annotation in record.annotations],
        )
        for record in dataset.records
    ]
    for index, record in enumerate(records):
        cv2.imwrite(str(tmp_path / f"{record.path.stem}.png"), np.zeros(dataset[index].frame.depth.shape, np.uint8))
    [scene] = load_scene_detections(
        fusion_pipeline,
        SceneDataset(TRAINING_SEED_STREAM, 0, dataclasses.replace(dataset, records=records), str(tmp_path)),
        1,
    )
    assert set() < set(scene.labels) <= set(fusion_pipeline.detector.labels)


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [("room=3", "did you mean 'rooms'"), ("dataset=d", "label_images"), ("task=fuse", "'fusion'")],
)
def test_invalid_training_option_is_named(option, expected_message, capsys, tmp_path):
    assert run_cli("train", "fusion", f"out={tmp_path}", option) == 2
    assert expected_message in capsys.readouterr().err


def test_fusion_file_applies_only_to_matching_weights(fusion_pipeline, tmp_path):
    bundle = dataclasses.replace(fusion_pipeline.detector.bundle, path=tmp_path)
    assert compile_learned_fusion(bundle) is None
    shutil.copy(fusion_pipeline.detector.bundle.path / FUSION_FILE, tmp_path)
    assert compile_learned_fusion(dataclasses.replace(bundle, file_digest="retrained")) is None
    for content, expected_message in (
        (b"cut", "damaged"),
        (safetensors.torch.save({}, {"format_version": "2"}), "version is 2"),
    ):
        (tmp_path / FUSION_FILE).write_bytes(content)
        with pytest.raises(InputError, match=f"{FUSION_FILE}.*{expected_message}"):
            compile_learned_fusion(bundle)
