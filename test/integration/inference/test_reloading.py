"""Reloading a model whose files have changed."""

import os
from contextlib import closing

from test_support.frames import downsample_frame
from test_support.live_node import LiveNode
from test_support.models import copy_shipped_bundle
from yonod_ros import Pipeline
from yonod_ros.inference.bundle import save_weights


def test_same_path_reloads_only_rewritten_bundle(tmp_path, bedroom_view):
    directory = copy_shipped_bundle(tmp_path / "model")
    pipeline = Pipeline(model=directory, backend="torch")
    original = pipeline.detector
    pipeline.configure(model=directory)
    assert pipeline.detector is original
    assert pipeline(bedroom_view.frame).detections
    weights = original.bundle.get_weights()
    save_weights(directory, weights | {"classify.1.bias": weights["classify.1.bias"] - 100})
    pipeline.configure(model=directory)
    assert pipeline(bedroom_view.frame).detections == []


def test_node_reloads_rewritten_bundle_and_keeps_old_one_if_it_is_corrupt(tmp_path, bedroom_view):
    directory = copy_shipped_bundle(tmp_path / "model")
    with closing(LiveNode("-p", f"model:={directory}", "-p", "backend:=torch", rate_hz=5)) as node:
        node.advertise_camera()
        node.stream_frame(downsample_frame(bedroom_view.frame))
        node.wait_until(lambda: node.detections, "a first result")
        spec_path = directory / "model.json"
        spec_path.write_text(spec_path.read_text().replace('"bed"', '"cot"'))
        assert node.set_parameters(model=str(directory)).successful
        assert "cot" in {detection.label for detection in node.wait_for_detections()}
        os.truncate(directory / "weights.safetensors", 1000)
        assert "damaged weights" in node.set_parameters(model=str(directory)).reason
        assert "cot" in {detection.label for detection in node.wait_for_detections()}
