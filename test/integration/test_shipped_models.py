"""The shipped bundles, and the script that makes them."""

import json

import numpy as np
import pytest

from test_support.commands import load_script
from test_support.detections import (
    assert_pipelines_agree,
    contains_detection,
    count_depth_matches_of_color,
    get_ground_truth_box,
)
from test_support.real_data import load_kinect2_frame
from yonod_ros import Pipeline
from yonod_ros.core.labels import CLASS_GROUPS
from yonod_ros.core.resources import get_share_directory
from yonod_ros.evaluation.matching import GROUND_TRUTH_DTYPE, PREDICTION_DTYPE, Matches
from yonod_ros.fusion.torch_network import read_fusion_network
from yonod_ros.inference.bundle import save_bundle
from yonod_ros.inference.loading import open_bundle


@pytest.fixture(scope="module")
def yonod_s():
    return Pipeline(model="yonod-s")


@pytest.mark.parametrize("name", ["yonod-n", "yonod-s"])
def test_shipped_model_has_headline_classes_fusion_network_and_small_file(name):
    assert {*CLASS_GROUPS["NYU15"], "person"} <= set(open_bundle(name).spec.labels)
    assert (get_share_directory("models") / name / "weights.safetensors").stat().st_size < 50e6
    assert read_fusion_network(open_bundle(name)), "its fusion network is missing, or is for other weights"


def test_yonod_s_detects_bed_and_its_runtimes_agree(yonod_s, bedroom_view):
    reference = Pipeline(model="yonod-s", backend="torch")
    for modality in ("rgb", "dhs", "cppm"):
        assert_pipelines_agree(yonod_s, reference, bedroom_view.frame, modality, 0.05)
        assert contains_detection(
            yonod_s(bedroom_view.frame).detections, "bed", get_ground_truth_box(bedroom_view, "bed")
        )


@pytest.mark.slow
def test_yonod_s_finds_most_color_detections_in_raw_depth(yonod_s, data_directory):
    matched_count, confident_count = count_depth_matches_of_color(
        yonod_s, [load_kinect2_frame(data_directory, index) for index in range(1, 16)]
    )
    assert confident_count >= 15
    assert matched_count >= 0.7 * confident_count


def test_dropping_classes_keeps_other_scores(pipeline, bedroom_view, tmp_path):
    load_script("ship_model")["save_shipped_bundle"](pipeline.detector.bundle, ["pillow", "bed"], 0.25, tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["score_threshold"] == 0.25
    pipeline.configure(classes=["bed", "pillow"], score_threshold=0.25, precision="fp32")
    before, after = (candidate(bedroom_view.frame).detections for candidate in (pipeline, Pipeline(model=tmp_path)))
    assert [detection.label for detection in after] == [detection.label for detection in before] != []
    assert [detection.score for detection in after] == pytest.approx(
        [detection.score for detection in before], abs=1e-3
    )


def test_ensemble_has_labels_of_both_members(pipeline, bedroom_view, tmp_path):
    script_globals = load_script("ship_model")
    script_globals["save_shipped_bundle"](pipeline.detector.bundle, ["pillow", "bed"], 0.25, tmp_path / "partner")
    save_bundle(
        tmp_path, *script_globals["create_ensemble"](pipeline.detector.bundle, open_bundle(str(tmp_path / "partner")))
    )
    ensemble = Pipeline(model=tmp_path, backend="torch")
    assert set(ensemble.detector.labels) == {"bed", "pillow"}
    pipeline.configure(classes=["bed", "pillow"], precision="fp32")
    before, after = (candidate(bedroom_view.frame).detections for candidate in (pipeline, ensemble))
    assert [detection.score for detection in after] == pytest.approx(
        [detection.score for detection in before], abs=1e-3
    )
    assert after


def test_default_threshold_maximizes_f1():
    predictions = [(0, 0, score, score > 0.4) for score in (0.9, 0.6, 0.42, 0.37, 0.2)]
    matches = Matches(1, np.array(predictions, PREDICTION_DTYPE), np.array([(0, 0)] * 4, GROUND_TRUTH_DTYPE))
    assert load_script("ship_model")["select_best_threshold"]([matches]) == 0.4
