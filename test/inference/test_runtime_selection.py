"""Selection of the runtime."""

import pytest
import torch

from yonod_ros import InputError, Pipeline, Settings
from yonod_ros.core.settings import InferenceConfig
from yonod_ros.inference.loading import open_bundle
from yonod_ros.inference.runtime_selection import list_runtime_candidates


@pytest.mark.parametrize(
    ("installed", "settings", "expected"),
    [
        ("", {}, "openvino int8, openvino fp32, torch fp32"),
        ("", {"precision": "FP32"}, "openvino fp32, torch fp32"),
        ("", {"backend": "torch"}, "torch fp32"),
        ("tensorrt", {}, "openvino int8, openvino fp32, torch fp32"),
        ("cuda", {}, "torch fp16, torch fp32"),
        ("cuda", {"precision": "int8"}, "openvino int8"),
        ("cuda tensorrt", {}, "tensorrt fp16, tensorrt fp32, torch fp16, torch fp32"),
        ("cuda tensorrt", {"backend": "tensorrt", "precision": "fp16"}, "tensorrt fp16"),
    ],
)
def test_candidates_are_ordered_fastest_first(monkeypatch, installed, settings, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in installed)
    monkeypatch.setattr("yonod_ros.inference.runtime_selection._has_tensorrt", lambda: "tensorrt" in installed)
    order = list_runtime_candidates(InferenceConfig.from_settings(Settings(**settings)), open_bundle("yonod-n"))
    assert ", ".join(f"{name} {precision}" for name, precision in order) == expected


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"precision": "fp16"}, "needs CUDA"),
        ({"backend": "torch", "precision": "int8"}, "needs openvino"),
        (
            {"backend": "tensorrt"},
            "^yonod-n: tensorrt cannot be used: (.* no CUDA|.* not installed)",
        ),
    ],
)
def test_unavailable_runtime_error_names_requirement(monkeypatch, settings, expected_message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=expected_message):
        Pipeline(**settings)


def test_auto_gets_tuned_runtime_without_fallback(pipeline):
    """A new torch or OpenVINO release can break the conversion, which would only make the node slow."""
    expected = ("tensorrt fp16", "torch fp16") if torch.cuda.is_available() else ("openvino int8",)
    assert str(pipeline.detector.predictor.runtime) in expected
    assert pipeline.detector.fallbacks == []


@pytest.mark.parametrize(
    ("has_cuda", "backend", "name"),
    [(False, "auto", "yonod-n"), (True, "auto", "yonod-s"), (True, "torch", "yonod-s"), (True, "openvino", "yonod-n")],
)
def test_auto_model_is_yonod_s_only_on_cuda(monkeypatch, has_cuda, backend, name):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert (
        open_bundle("Auto", requires_cpu=InferenceConfig.from_settings(Settings(backend=backend)).requires_cpu).name
        == name
    )
