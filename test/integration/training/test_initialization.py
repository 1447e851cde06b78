"""Training from each type of `start`."""

import functools
import json
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from test_support.commands import run_cli
from test_support.labeled_room import copy_and_edit_dataset
from test_support.training import create_overrides
from yonod_ros import Pipeline
from yonod_ros.core.resources import get_share_directory
from yonod_ros.inference.loading import open_bundle


@pytest.fixture
def scratch_directory(tmp_path):
    """A directory for large files, which is deleted. pytest keeps `tmp_path` of its last runs."""
    directory = tmp_path / "large"
    directory.mkdir()
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def coco_checkpoint_url(mmdet_checkpoint, scratch_directory, monkeypatch):
    """The seeded weights without class names, on a local HTTP server."""
    monkeypatch.setenv("TORCH_HOME", str(scratch_directory))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save(torch.load(mmdet_checkpoint)["state_dict"], scratch_directory / "coco.pth")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=scratch_directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/coco.pth"
        server.shutdown()


def test_fine_tune_keeps_known_classes_and_reruns_without_its_start(labeled_room, tmp_path, bedroom_view):
    def rename_classes_and_remove_depth(coco_json):
        coco_json["categories"][0]["name"], coco_json["categories"][2]["name"] = "Bed", "Bücherregal"
        for image in coco_json["images"]:
            del image["depth_file"]

    dataset_directory = copy_and_edit_dataset(labeled_room, tmp_path, rename_classes_and_remove_depth)
    start_directory = shutil.copytree(get_share_directory("models") / "yonod-n", tmp_path / "start")
    run_directory, model = tmp_path / "run", (f"start={start_directory}", "recipe.patch=2")
    overrides = create_overrides(
        dataset_directory,
        run_directory,
        "steps=1",
        "batch_size=2",
        "learning_rate=1e-9",
        "keep_classes=false",
        model=model,
    )
    assert run_cli("train", "fine-tune", *overrides) == 0
    spec = json.loads((run_directory / "model.json").read_text())
    assert spec["recipe"] == json.loads((start_directory / "model.json").read_text())["recipe"] | {"patch": 2}

    shutil.rmtree(start_directory)
    (run_directory / "model.json").write_text(json.dumps(spec | {"score_threshold": 0.4}))
    assert run_cli("train", "fine-tune", *overrides) == 0
    pipeline = Pipeline(model=run_directory, backend="torch")
    result = pipeline(bedroom_view.frame)
    assert pipeline.score_threshold == 0.4
    assert (spec["labels"], spec["modalities"]) == (["Bed", "Bücherregal"], ["rgb"])
    assert (result.modality, [detection.label for detection in result.detections]) == ("rgb", ["Bed"])


def test_fine_tune_adds_a_class_and_keeps_the_others(labeled_room, tmp_path, bedroom_view):
    def keep_only_a_renamed_bed(coco_json):
        coco_json["categories"] = [coco_json["categories"][0] | {"name": "futon"}]
        bed_id = coco_json["categories"][0]["id"]
        coco_json["annotations"] = [item for item in coco_json["annotations"] if item["category_id"] == bed_id]

    dataset_directory = copy_and_edit_dataset(labeled_room, tmp_path, keep_only_a_renamed_bed)
    run_directory = tmp_path / "run"
    overrides = create_overrides(dataset_directory, run_directory, "steps=25", "batch_size=2", model=())
    assert [run_cli("train", "fine-tune", *overrides) for _ in range(2)] == [0, 0]  # the second loads the checkpoint
    start, tuned = open_bundle("yonod-n"), open_bundle(str(run_directory))
    assert tuned.spec.labels == (*start.spec.labels, "futon")
    before, after = start.get_weights(), tuned.get_weights()
    assert torch.allclose(after["classify.1.weight"][:-1], before["classify.1.weight"], atol=1e-6)
    assert torch.allclose(after["neck.merge.1.running_var"], before["neck.merge.1.running_var"])

    def detect_labels(model, threshold):
        result = Pipeline(model=model, backend="torch", score_threshold=threshold)(bedroom_view.frame)
        return {detection.label for detection in result.detections}

    expected_labels = detect_labels("yonod-n", 0.5)
    assert len(expected_labels) >= 3
    assert detect_labels(run_directory, 0.35) >= expected_labels - {"bed"} | {"futon"}
    assert "bed" in detect_labels(run_directory, 0.09)  # it is the same object as the futon


def test_paper_config_starts_from_coco_url_with_frozen_mask_head(labeled_room, coco_checkpoint_url, scratch_directory):
    def rename_classes(coco_json):
        coco_json["categories"][0]["name"], coco_json["categories"][2]["name"] = "sofa", "new"

    dataset_directory = copy_and_edit_dataset(labeled_room, scratch_directory, rename_classes)
    run_directory, model = scratch_directory / "run", (f"start={coco_checkpoint_url}", "input_size=[96, 64]")
    overrides = create_overrides(
        dataset_directory, run_directory, "steps=1", "precision=auto", "warm_up_steps=0", model=model
    )
    assert run_cli("train", "paper-sffm", *overrides) == 0
    start, trained = open_bundle(str(scratch_directory / "coco.pth"), "coco"), open_bundle(str(run_directory))
    before, after = start.get_weights(), trained.get_weights()
    assert (trained.spec.labels, trained.spec.masks, trained.spec.modalities) == (("sofa", "new"), True, ("rgb", "dhs"))

    couch_index, mask_logits = start.spec.labels.index("couch"), "masks.predictor.mask_fcn_logits.weight"
    assert torch.equal(after[mask_logits], torch.stack([before[mask_logits][couch_index], before[mask_logits].mean(0)]))
    assert {torch.equal(after[name], before[name]) for name in before if name.startswith("masks.head.")} == {True}
    for name, rows, start_rows in (
        ("boxes.box_predictor.cls_score.weight", [0, 1], [0, couch_index + 1]),
        ("boxes.box_predictor.bbox_pred.weight", slice(4, 8), slice(4 * couch_index + 4, 4 * couch_index + 8)),
        ("backbone.layers.0.0.weight", ..., ...),
    ):
        assert 0 < (after[name][rows] - before[name][start_rows]).abs().max() < 1.1e-4  # one step of Adam


@pytest.mark.slow
def test_yonod_s_config_trains_a_bundle_that_runs(labeled_room, scratch_directory, bedroom_view):
    model = ("start=scratch", "input_size=[96, 64]")
    overrides = create_overrides(labeled_room, scratch_directory, "steps=1", "batch_size=2", model=model)
    assert run_cli("train", "yonod-s", *overrides) == 0
    pipeline = Pipeline(model=scratch_directory, backend="torch", score_threshold=0)
    assert len(pipeline(bedroom_view.frame).detections) > 10
