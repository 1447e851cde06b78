"""Loading of bundles."""

import json
import shutil

import pytest

from test_support.detections import contains_detection, get_ground_truth_box
from yonod_ros import InputError, Pipeline
from yonod_ros.core.resources import get_share_directory


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(get_share_directory("models") / "yonod-n", tmp_path / "mine")


def edit_spec(bundle_directory, **overrides):
    spec = json.loads((bundle_directory / "model.json").read_text())
    (bundle_directory / "model.json").write_text(json.dumps(spec | overrides))


def test_bundle_defines_labels_input_size_and_threshold(bundle_directory, bedroom_view):
    labels = json.loads((bundle_directory / "model.json").read_text())["labels"]
    edit_spec(
        bundle_directory,
        labels=["lit" if label == "bed" else label for label in labels],
        input_size=[448, 320],
        score_threshold=0.5,
    )
    result = Pipeline(model=bundle_directory, backend="torch")(bedroom_view.frame)
    assert contains_detection(result.detections, "lit", get_ground_truth_box(bedroom_view, "bed"))
    assert min(detection.score for detection in result.detections) >= 0.5
    assert result.network_input.to_numpy().shape[:2] == (320, 448)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"format_version": 99}, "format_version is 99"),
        ({"labels": ["one"]}, "do not fit"),
        ({"recipe": {"anglestep": 1}}, "did you mean 'recipe.angle_step'"),
        ({"input_size": [100000, 32]}, "multiples of 32 up to"),
        ({"architecture": {"backbone": "hf-hub:someone/code", "width": 8}}, "no backbone named"),
        ({"architecture": {"backbone": "mixer_s16_224", "width": 8}}, "strides 8, 16 and 32"),
    ],
)
def test_invalid_bundle_error_names_cause(bundle_directory, overrides, expected_message):
    edit_spec(bundle_directory, **overrides)
    with pytest.raises(InputError, match=expected_message):
        Pipeline(model=bundle_directory)


def test_auto_selects_only_trained_modalities(bundle_directory, bedroom_view):
    edit_spec(bundle_directory, modalities=["rgb"])
    result = Pipeline(model=bundle_directory / "weights.safetensors", backend="torch")(bedroom_view.frame)
    assert (result.modality, result.reason) == ("rgb", "day")
