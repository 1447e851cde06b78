"""`run_cli export`, and real TensorRT engines. Running an engine requires a GPU: see test_cuda.py."""

import importlib.util
import shutil

import pytest
import torch

from test_support.commands import run_cli
from test_support.labeled_room import copy_and_edit_dataset
from test_support.models import load_export_target
from yonod_ros import Pipeline
from yonod_ros.core.cache import read_entry
from yonod_ros.core.resources import get_share_directory
from yonod_ros.inference.onnx_export import export_onnx_bytes
from yonod_ros.inference.runtimes.base import Precision, Runtime
from yonod_ros.inference.runtimes.openvino_runtime import OpenVinoRuntime, get_openvino_core
from yonod_ros.inference.runtimes.tensorrt_runtime import TensorRtRuntime
from yonod_ros.inference.verification import verify_runner

requires_tensorrt_rtx = pytest.mark.skipif(
    not importlib.util.find_spec("tensorrt_rtx"), reason="tensorrt-rtx is not installed"
)


def verify_onnx(onnx_bytes, export_target, precision):
    """Verify the ONNX model `onnx_bytes` with OpenVINO, as an independent reader."""
    model = get_openvino_core().compile_model(
        get_openvino_core().read_model(onnx_bytes), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )

    def run_inference(image):
        outputs = model({"image": image})
        return [outputs[name] for name in export_target.output_names]

    verify_runner(run_inference, export_target, Runtime(precision, 1))


@pytest.mark.slow
@requires_tensorrt_rtx
@pytest.mark.parametrize("model", ["yonod-s", "mask r-cnn"])
def test_fp16_onnx_is_correct_and_builds_engine(model, small_mask_rcnn, monkeypatch):
    import onnx

    export_target = load_export_target(model if model == "yonod-s" else small_mask_rcnn)
    onnx_bytes = export_onnx_bytes(export_target, Precision.FP16)
    verify_onnx(onnx_bytes, export_target, Precision.FP16)
    graph = onnx.load_from_string(onnx_bytes).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}

    def get_output_types(*operators):
        return {types[node.output[0]] for node in graph.node if node.op_type in operators}

    assert get_output_types("Conv", "MatMul") == {onnx.TensorProto.FLOAT16}
    assert get_output_types("LayerNormalization", "Exp", "Log") == {onnx.TensorProto.FLOAT}
    assert {types[name] for name in export_target.output_names} == {onnx.TensorProto.FLOAT}
    assert not get_output_types("ScatterND", "GridSample")
    assert b"yonod_ros" not in onnx_bytes  # no paths, no stack traces

    monkeypatch.setattr("yonod_ros.inference.runtimes.tensorrt_runtime.export_onnx_bytes", lambda *_: onnx_bytes)
    assert len(TensorRtRuntime(Precision.FP16, 1).build_model(export_target)) > len(onnx_bytes) / 2


@requires_tensorrt_rtx
def test_export_saves_onnx_and_stores_engine_in_bundle(tmp_path, monkeypatch):
    assert run_cli("export", "--model", "yonod-n", "--onnx", tmp_path / "n.onnx") == 0
    onnx_bytes, export_target = (tmp_path / "n.onnx").read_bytes(), load_export_target("yonod-n")
    verify_onnx(onnx_bytes, export_target, Precision.FP32)

    monkeypatch.setattr("yonod_ros.inference.runtimes.tensorrt_runtime.export_onnx_bytes", lambda *_: onnx_bytes)
    options = ("--model", "yonod-n", "--backend", "tensorrt", "--precision", "fp32", "--out", tmp_path / "mine")
    assert run_cli("export", *options) == 0
    copied_target = load_export_target(tmp_path / "mine")
    name = TensorRtRuntime(Precision.FP32, 1).get_entry_name(copied_target)
    assert len(read_entry(tmp_path / "mine/compiled" / name)) > len(onnx_bytes) / 2
    assert (copied_target.bundle.digest, copied_target.bundle.int8_ranges) == (
        export_target.bundle.digest,
        export_target.bundle.int8_ranges,
    )


@requires_tensorrt_rtx
def test_tensorrt_parser_error_is_reported(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("yonod_ros.inference.runtimes.tensorrt_runtime.export_onnx_bytes", lambda *_: b"nonsense")
    assert run_cli("export", "--model", "yonod-n", "--backend", "tensorrt", "--out", tmp_path / "mine") == 2
    assert "cannot read the graph" in capsys.readouterr().err
    assert not (tmp_path / "mine").exists()


def test_only_named_backend_uses_compiled_model_of_bundle(tmp_path, monkeypatch):
    assert run_cli("export", "--model", "yonod-n", "--backend", "openvino", "--out", tmp_path / "mine") == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(OpenVinoRuntime, "build_model", lambda *_: b"a build that fails")
    assert str(Pipeline(model=tmp_path / "mine", backend="openvino").detector) == "mine on openvino int8"
    assert str(Pipeline(model=tmp_path / "mine").detector) == "mine on torch fp32"


def test_export_builds_into_cache_or_reports_unwritable_cache(tmp_path, monkeypatch, capsys):
    assert run_cli("export", "--backend", "openvino") == 0
    assert "agrees with PyTorch" in capsys.readouterr().out
    monkeypatch.setattr("yonod_ros.export.export.get_cache_directory", lambda: tmp_path)
    assert run_cli("export", "--backend", "openvino") == 2
    assert "is not writable" in capsys.readouterr().err


def test_calibration_is_kept_only_if_accuracy_drop_is_small(labeled_room, tmp_path, monkeypatch, capsys):
    directory = shutil.copytree(
        get_share_directory("models") / "yonod-n", tmp_path / "mine", ignore=lambda *_: ["int8.json"]
    )
    command = ("export", "--model", directory, "--calibrate", labeled_room, "--out", directory)
    with monkeypatch.context() as patch:
        patch.setattr("yonod_ros.export.int8_calibration.MAX_MAP50_DROP", -100)
        assert run_cli(*command) == 2
    assert "nothing was written" in capsys.readouterr().err
    assert not (directory / "int8.json").exists()
    monkeypatch.setattr("yonod_ros.export.int8_calibration.MAX_MAP50_DROP", 30)  # three frames cannot resolve one point
    assert run_cli(*command) == 0
    assert "mAP50 from fp32 to int8: rgb" in capsys.readouterr().out
    assert Pipeline(model=directory, backend="openvino").detector.predictor.runtime.precision == "int8"


def test_calibration_requires_frames_for_every_modality(labeled_room, tmp_path, capsys):
    color_only = copy_and_edit_dataset(
        labeled_room, tmp_path, lambda coco: [image.pop("depth_file") for image in coco["images"]]
    )
    assert run_cli("export", "--calibrate", color_only, "--out", tmp_path / "out") == 2
    assert "no frames for dhs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--calibrate .", "needs --out"),
        ("--out other", "exists; choose another --out"),
        ("--onnx old.onnx", "pass --overwrite"),
        ("--onnx other/model.json --overwrite", "ends in .onnx"),
        ("--onnx new.onnx --precision int8", "fp32 or fp16"),
    ],
)
def test_export_never_overwrites_without_option(tmp_path, monkeypatch, capsys, options, expected_message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    for name in ("other/model.json", "old.onnx"):
        (tmp_path / name).write_text("mine")
    assert run_cli("export", *options.split()) == 2
    assert expected_message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine", "mine"]
