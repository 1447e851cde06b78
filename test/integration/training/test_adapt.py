"""`yonod adapt`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

import cv2
import numpy as np
import pytest

from test_support.bags import write_bag
from test_support.commands import run_cli
from test_support.frames import dim_image
from test_support.messages import create_camera_messages
from yonod_ros import Frame, Pipeline
from yonod_ros.core.resources import get_share_directory
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.simulation.random_rooms import render_random_view
from yonod_ros.inference.loading import open_bundle
from yonod_ros.training.adaptation import adapt
from yonod_ros.training.adaptation.keyframes import store_keyframes
from yonod_ros.training.adaptation.pseudo_labels import PseudoLabeler
from yonod_ros.training.training_step import DivergenceError

MODEL_OPTIONS = ("--model", "yonod-n", "--teacher", "yonod-n")
OUTPUT_FILES = {"model.json", "weights.safetensors", "graph.safetensors", "adaptation.json"}


def add_depth_waves(frame, rng):
    """Return `frame` with far more depth noise than training simulates."""
    waves = cv2.resize(rng.standard_normal((24, 32), np.float32), frame.size, interpolation=cv2.INTER_CUBIC)
    return Frame(frame.rgb, frame.depth * (1 + 0.04 * waves), frame.intrinsics, frame.up)


def write_recording(path, frames, **message_options):
    records = [
        (f"/{input_topic}", 2 * position, message)
        for position, frame in enumerate(frames, 1)
        for input_topic, message in create_camera_messages(frame, 2 * position, **message_options).items()
    ]
    return write_bag(path, records)


def run_adapt(bag_path, output_directory, *options):
    return run_cli("adapt", bag_path, "--out", output_directory, *MODEL_OPTIONS, "--steps", 1, *options)


def copy_shipped_model(directory):
    return shutil.copytree(get_share_directory("models") / "yonod-n", directory)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def room_frames():
    return [render_random_view(np.random.default_rng(seed), (256, 192)).frame for seed in range(40)]


@pytest.fixture(scope="module")
def noisy_bag(room_frames, tmp_path_factory):
    rng = np.random.default_rng(0)
    frames = [add_depth_waves(frame, rng) for frame in room_frames]
    return write_recording(tmp_path_factory.mktemp("adapt") / "bag", frames)


@pytest.fixture
def adapted_directory(tmp_path):
    """A bundle with int8 ranges and fusion weights, marked as the output of an earlier run."""
    directory = copy_shipped_model(tmp_path / "adapted")
    (directory / "adaptation.json").write_text("{}")
    return directory


@pytest.mark.slow
def test_adapt_improves_dhs_on_validation_split_and_keeps_the_dataset(noisy_bag, tmp_path, capsys):
    model_directory, dataset_directory = tmp_path / "model", tmp_path / "dataset"
    assert run_adapt(noisy_bag, model_directory, "--steps", 12, "--keep-dataset", dataset_directory) == 0
    report = json.loads((model_directory / "adaptation.json").read_text())
    before, after = report["before"], report["after"]
    assert after["dhs"]["mAP50"] > before["dhs"]["mAP50"] + 5
    assert after["rgb"]["mAP50"] > 70
    assert after["rgb"]["precision"] > 60
    assert f"{before['dhs']['mAP50']:.1f} -> {after['dhs']['mAP50']:.1f}" in capsys.readouterr().out
    assert open_bundle(str(model_directory)).spec == open_bundle("yonod-n").spec
    assert read_files(model_directory).keys() == OUTPUT_FILES

    training, validation = (open_dataset(dataset_directory, [split]) for split in ("train", "val"))
    assert (len(training), len(validation)) == (28, 10)
    assert max(record.id for record in training.records) + 1 < min(record.id for record in validation.records)
    assert "model-labelled by yonod-n" in (dataset_directory / "val.json").read_text()
    eval_options = ("--model", model_directory, "--modality", "dhs", "--out", tmp_path / "scores")
    assert run_cli("eval", dataset_directory, *eval_options) == 0
    metrics = json.loads((tmp_path / "scores" / "metrics.json").read_text())
    assert metrics["dhs"]["groups"]["all"]["AP50"] == after["dhs"]["mAP50"]


def test_adapt_does_not_replace_an_input_or_a_model_that_it_did_not_write(noisy_bag, tmp_path, capsys):
    model_directory = copy_shipped_model(tmp_path / "model")
    expected_files = read_files(model_directory)
    for options, expected_message in (
        ((), "pass --overwrite"),
        (("--overwrite", "--model", model_directory), "is an input"),
        (("--overwrite",), "not made by adapting"),
    ):
        assert run_adapt(noisy_bag, model_directory, *options) == 2
        assert expected_message in capsys.readouterr().err
    assert read_files(model_directory) == expected_files


def test_adapt_overwrite_removes_stale_files_and_images(noisy_bag, adapted_directory, tmp_path, capsys, monkeypatch):
    original_files = read_files(adapted_directory)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run_adapt(noisy_bag, adapted_directory, "--overwrite", "--frames", 12) == 0
    files, warnings = read_files(adapted_directory), capsys.readouterr().err
    assert files.keys() == OUTPUT_FILES
    assert files["weights.safetensors"] != original_files["weights.safetensors"]
    assert "int8.json belonged to the replaced weights" in warnings
    assert "fusion.safetensors belonged to the replaced weights" in warnings
    assert not list(tmp_path.rglob("*.jpg"))


def test_adapt_overwrite_keeps_old_model_if_training_fails(noisy_bag, adapted_directory, capsys, monkeypatch):
    def raise_divergence(*_):
        raise DivergenceError("training has diverged")

    expected_files = read_files(adapted_directory)
    monkeypatch.setattr(adapt, "fine_tune_weights", raise_divergence)
    assert run_adapt(noisy_bag, adapted_directory, "--overwrite", "--frames", 12) == 2
    assert "diverged" in capsys.readouterr().err
    assert read_files(adapted_directory) == expected_files


def test_adapt_leaves_no_files_after_sigterm(noisy_bag, tmp_path):
    options = (*MODEL_OPTIONS, "--steps", "9999", "--frames", "12", "--keep-dataset", tmp_path / "dataset")
    command = [sys.executable, "-m", "yonod_ros", "adapt", noisy_bag, "--out", tmp_path / "out", *options]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while process.poll() is None and not list(tmp_path.glob("yonod-adapt-*/dataset/val.json")):
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 130
    assert not [*tmp_path.rglob("*.jpg"), *tmp_path.glob("out"), *tmp_path.glob("dataset")]


@pytest.mark.parametrize(
    ("defect", "expected_message"),
    [("dark", "14 darker than"), ("static", "13 from a camera that had not moved"), ("no depth", "must have both")],
)
def test_adapt_rejects_recording_without_usable_frames(room_frames, tmp_path, capsys, defect, expected_message):
    frames = [room_frames[0]] * 14 if defect == "static" else room_frames[:14]
    if defect == "dark":
        frames = [Frame(dim_image(frame.rgb, 0.1), frame.depth, frame.intrinsics) for frame in frames]
    assert run_adapt(write_recording(tmp_path / "bag", frames, depth=defect != "no depth"), tmp_path / "out") == 2
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_pseudo_labeler_maps_coco_names_and_uses_student_for_missing_classes(pipeline, bedroom_view, tmp_path):
    teacher_directory = copy_shipped_model(tmp_path / "teacher")
    spec = json.loads((teacher_directory / "model.json").read_text())
    spec["labels"] = ["Couch" if label == "bed" else f"other {label}" for label in spec["labels"]]
    (teacher_directory / "model.json").write_text(json.dumps(spec))
    records = store_keyframes([bedroom_view.frame], 12, tmp_path)
    [record] = PseudoLabeler(Pipeline(model=teacher_directory), pipeline).label_records(records, "bedroom").records
    best_boxes = {annotation.label: annotation.box for annotation in reversed(record.annotations)}
    assert best_boxes["sofa"] == best_boxes["bed"]
