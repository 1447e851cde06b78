"""`yonod train` on several datasets, with a teacher and with predicted depth."""

import json

import numpy as np
import pytest
import torch

from test_support.commands import run_cli
from test_support.mixed_data import (
    IMAGE_SIZE,
    create_mixed_config,
    create_mixed_values,
    write_bedroom_dataset,
)
from test_support.training import read_logged_scalars, read_weights
from yonod_ros import Pipeline
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.inference.loading import open_bundle
from yonod_ros.training.mixed.class_mapping import build_class_mapping
from yonod_ros.training.mixed.depth_predictor import predict_depth
from yonod_ros.training.mixed.mixture import DatasetMixture
from yonod_ros.training.mixed.teacher import Teacher
from yonod_ros.training.training_step import TrainingStep

CPU = torch.device("cpu")


@pytest.fixture
def root(tmp_path):
    write_bedroom_dataset(tmp_path / "rgbd", {"bed": "bed"})
    write_bedroom_dataset(tmp_path / "photos", {"lamp": "light"}, has_depth=False)
    write_bedroom_dataset(tmp_path / "unlabeled", {})
    return tmp_path


def run_train(root, datasets, **keys):
    (root / "config.yaml").write_text(json.dumps(create_mixed_values(root, datasets, **keys)))
    return run_cli("train", root / "config.yaml")


def test_depth_predictor_learns_depth_that_photographs_then_train_with(root):
    keys = {"task": "depth", "architecture": {"backbone": "vit_tiny_patch16_224"}, "input_size": [64, 64]}
    predictor = root / "predictor"
    assert run_train(root, {"rgbd": {"path": "unlabeled"}}, out=str(predictor), steps=30, batch_size=4, **keys) == 0
    datasets = {"rgbd": {"path": "rgbd"}, "photos": {"path": "photos"}}
    rgbd, _ = DatasetMixture(create_mixed_config(root, datasets)).sources
    expected, actual = rgbd.load_arrays()["depth"], predict_depth(predictor, rgbd, CPU)["depth"]
    assert np.corrcoef(expected[expected > 0], actual[expected > 0])[0, 1] > 0.3

    assert run_train(root, {"photos": {"path": "photos"}}, depth_predictor=str(predictor), inputs=["dhs"]) == 0
    assert open_bundle(str(root / "run")).spec.modalities == ("dhs",)


def test_teacher_labels_unlabeled_frames_where_the_annotations_would_be(root):
    datasets = {"unlabeled": {"path": "unlabeled", "size": [100, 100]}, "rgbd": {"path": "rgbd"}}
    unlabeled, rgbd = sources = DatasetMixture(create_mixed_config(root, datasets)).sources
    labels = ("not_in_teacher", "bed")
    teacher = Teacher(open_bundle("yonod-n"), labels, sources, CPU)
    arrays = teacher.label_frames(unlabeled, build_class_mapping(unlabeled, labels))
    assert not arrays["class_scores"][..., 0].any()
    assert arrays["class_scores"][1, 0, 1] > 128
    assert arrays["boxes"][1, 0] == pytest.approx(rgbd.load_arrays()["boxes"][1, 0], abs=0.2)


def test_unlabeled_dataset_needs_a_teacher_whose_features_are_distilled(root, capsys):
    datasets = {"rgbd": {"path": "rgbd"}, "unlabeled": {"path": "unlabeled"}}
    assert run_train(root, datasets) == 2
    assert "datasets.unlabeled has no boxes" in capsys.readouterr().err
    assert run_train(root, datasets, teacher="yonod-n", steps=40, batch_size=4, learning_rate=5e-3) == 0
    (_, first_loss), (_, last_loss) = read_logged_scalars(root / "run", "loss/teacher")
    assert last_loss < first_loss


def test_class_is_learned_although_a_heavier_dataset_leaves_it_unannotated(root):
    """As negative examples, the unannotated beds would hold the score near 0.25."""
    write_bedroom_dataset(root / "cots", {"bed": "cot"}, has_depth=False)
    datasets = {"photos": {"path": "photos", "weight": 3}, "cots": {"path": "cots", "classes": {"cot": "bed"}}}
    keys = {"steps": 150, "batch_size": 4, "learning_rate": 5e-3, "backbone_rate_factor": 1, "inputs": ["rgb"]}
    assert run_train(root, datasets, validation=str(root / "rgbd/train.json"), validations=1, **keys) == 0
    pipeline = Pipeline(model=root / "run", backend="torch", score_threshold=0.1)
    assert open_bundle(str(root / "run")).spec.labels == ("light", "bed")
    [(_, average_precision)] = read_logged_scalars(root / "run", "AP50 all/rgb")
    assert average_precision > 50
    detections = pipeline(render_bedroom_view(20, IMAGE_SIZE).frame).detections
    assert max(detection.score for detection in detections if detection.label == "bed") > 0.4


def test_interrupted_mixed_run_resumes_to_the_same_weights(root, monkeypatch):
    datasets = {"rgbd": {"path": "rgbd"}, "photos": {"path": "photos"}, "rooms": {"synthesized_views": 2}}
    keys = {"steps": 4, "batch_size": 5, "checkpoint_every": 2}
    assert run_train(root, datasets, out=str(root / "unbroken"), **keys) == 0
    update_average = TrainingStep.update_average

    def fail_in_third_step(self, previous_progress, progress):
        if previous_progress == 0.5:
            raise KeyboardInterrupt
        update_average(self, previous_progress, progress)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingStep, "update_average", fail_in_third_step)
        assert run_train(root, datasets, **keys) == 130
    assert run_train(root, datasets, **keys) == 0
    actual, expected = read_weights(root / "run"), read_weights(root / "unbroken")
    assert all(torch.equal(actual[name], expected[name]) for name in expected)
