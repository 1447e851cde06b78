"""The runtimes, their cache and their self-check."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from test_support.commands import run_cli
from test_support.detections import assert_pipelines_agree
from yonod_ros import InputError, Pipeline
from yonod_ros.core.cache import get_cache_directory, read_entry, write_entry
from yonod_ros.inference.architectures import load_network
from yonod_ros.inference.bundle import save_weights
from yonod_ros.inference.dense_target import DenseExportTarget
from yonod_ros.inference.loading import open_bundle
from yonod_ros.inference.runtimes.base import Precision, Runtime
from yonod_ros.inference.runtimes.openvino_runtime import OpenVinoRuntime
from yonod_ros.inference.verification import OutputMismatchError, verify_runner


@pytest.fixture(scope="module")
def export_target():
    return DenseExportTarget(open_bundle("yonod-n"))


@pytest.fixture(scope="module")
def reference():
    return Pipeline(model="yonod-n", backend="torch", precision="fp32")


def wrap_losing_detections(runner):
    """Wrap `runner` so that it loses its few confident cells, as faulty engines have done."""

    def run_inference(image):
        logits, boxes = runner(image)
        return logits.clip(max=-1), boxes

    return run_inference


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.005), ("int8", 0.1)])
def test_openvino_agrees_with_torch(reference, bedroom_view, precision, tolerance):
    thread_count = torch.get_num_threads()
    pipeline = Pipeline(model="yonod-n", backend="openvino", precision=precision)
    for modality in ("rgb", "dhs", "cppm"):
        assert_pipelines_agree(pipeline, reference, bedroom_view.frame, modality, tolerance)
    assert torch.get_num_threads() == thread_count


def test_network_input_is_not_overwritten_by_next_frame(pipeline, bedroom_view):
    pipeline.configure(modality="dhs")
    image = pipeline(bedroom_view.frame).network_input
    before = image.to_numpy().copy()
    pipeline.configure(modality="rgb")
    assert not np.array_equal(pipeline(bedroom_view.frame).network_input.to_numpy(), before)
    assert np.array_equal(image.to_numpy(), before)


def test_mismatching_runtime_is_never_used_and_not_rebuilt_at_each_start(
    export_target, reference, bedroom_view, monkeypatch, caplog, tmp_path
):
    model_bytes = {
        precision: OpenVinoRuntime(precision, 2).load_or_build_model(export_target)[0]
        for precision in (Precision.INT8, Precision.FP32)
    }
    load_model, built_precisions = OpenVinoRuntime.load_model, []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(
        OpenVinoRuntime,
        "build_model",
        lambda self, _: built_precisions.append(self.precision) or model_bytes[self.precision],
    )
    monkeypatch.setattr(
        OpenVinoRuntime, "load_model", lambda *arguments: wrap_losing_detections(load_model(*arguments))
    )

    with pytest.raises(InputError, match=r"openvino fp32 cannot be used: its \w+ differ from PyTorch's by"):
        Pipeline(backend="openvino", precision="fp32")
    pipeline = Pipeline()
    assert (str(pipeline.detector), len(pipeline.detector.fallbacks)) == ("yonod-n on torch fp32", 2)
    assert "differ from PyTorch's" in caplog.text
    assert_pipelines_agree(pipeline, reference, bedroom_view.frame, "cppm", 0.005)
    assert built_precisions == ["fp32", "int8"]

    monkeypatch.setattr(OpenVinoRuntime, "load_model", load_model)
    assert (run_cli("export"), str(Pipeline().detector)) == (0, "yonod-n on openvino int8")


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda logits, boxes: (logits.clip(max=-1), boxes), "scores differ"),
        (lambda logits, boxes: (logits, boxes + 80), "boxes differ"),
        (lambda logits, boxes: (logits - 2, boxes), "logits differ"),
        (lambda logits, boxes: (logits, np.insert(boxes[:, 1:], 5, np.nan, 1)), "not finite"),
        (lambda logits, boxes: (boxes, logits), "other shapes"),
    ],
)
def test_verification_detects_each_fault_at_int8_tolerance(export_target, reference, corrupt, expected_message):
    runner = reference.detector.predictor.runners[1]
    with pytest.raises(OutputMismatchError, match=expected_message):
        verify_runner(lambda image: corrupt(*runner(image)), export_target, Runtime(Precision.INT8, 1))


def test_fp16_passes_verification_and_keeps_outputs_in_float32(export_target):
    before = {name: value.copy() for name, value in export_target.bundle.state_dict.items()}
    module = export_target.create_module(Precision.FP16)
    verify_runner(lambda image: module(torch.from_numpy(image)), export_target, Runtime(Precision.FP16, 1))
    assert {value.dtype for value in module.parameters()} == {torch.float16}
    assert {frame_result.dtype for frame_result in module(torch.from_numpy(export_target.reference_inputs[0]))} == {
        torch.float32
    }
    assert all(np.array_equal(value, export_target.bundle.state_dict[name]) for name, value in before.items())


def test_stale_or_corrupt_cache_entry_is_rebuilt_once(export_target, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # another worker could repair the shared cache
    runtime, built_precisions = OpenVinoRuntime(Precision.FP32, 2), []
    valid_bytes, _ = runtime.load_or_build_model(export_target)
    monkeypatch.setattr(OpenVinoRuntime, "build_model", lambda *_: built_precisions.append(1) or valid_bytes)
    entry = get_cache_directory() / runtime.get_entry_name(export_target)
    xml, _, weights = valid_bytes.partition(b"\0")
    for corrupt in (
        lambda: os.truncate(entry, 1000),
        lambda: write_entry(entry, b"from another version"),
        lambda: write_entry(entry, xml + b"\0" + weights[:100_000] + bytes(len(weights) - 100_000)),
    ):
        corrupt()
        built_precisions.clear()
        runtime.compile_target(export_target), runtime.compile_target(export_target)
        assert (built_precisions, read_entry(entry)) == ([1], valid_bytes)


def test_entry_name_depends_on_weights_version_and_precision(export_target, monkeypatch):
    names = {
        OpenVinoRuntime(precision, 1).get_entry_name(export_target) for precision in (Precision.FP32, Precision.INT8)
    }
    names.add(OpenVinoRuntime(Precision.FP32, 1).get_entry_name(DenseExportTarget(open_bundle("yonod-s"))))
    monkeypatch.setattr("yonod_ros.inference.runtimes.openvino_runtime.OPENVINO_PLATFORM", "2099.1")
    assert len(names | {OpenVinoRuntime(Precision.FP32, 1).get_entry_name(export_target)}) == 4


def test_int8_ranges_apply_only_to_matching_weights(export_target, tmp_path):
    directory = shutil.copytree(export_target.bundle.path, tmp_path / "mine")
    save_weights(directory, export_target.bundle.get_weights())  # as further training does
    assert export_target.bundle.int8_ranges
    with pytest.raises(InputError, match="--calibrate"):
        Pipeline(model=directory, precision="int8")
    (directory / "int8.json").write_text("[]")
    with pytest.raises(InputError, match=r"int8\.json: it has no ranges"):
        Pipeline(model=directory)


def test_pipeline_runs_without_ros_network_or_telemetry(tmp_path):
    program = """
import sys
sys.modules["rclpy"] = None
def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(event)
sys.addaudithook(refuse_network)
import numpy
import yonod_ros.cli.main, yonod_ros.evaluation.evaluate, yonod_ros.replay.job, yonod_ros.training.trainer
from yonod_ros import Frame, Pipeline
result = Pipeline(backend="openvino")(Frame(numpy.full((48, 64, 3), 99, "uint8")))
print(result.modality, sys.modules["openvino_telemetry"])
"""
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=False
    )
    assert (process.stdout, process.stderr) == ("rgb None\n", "")
    assert not (tmp_path / "intel").exists()


def test_signal_after_releasing_models_does_not_crash():
    program = """
import gc, signal
from yonod_ros import Pipeline
signal.signal(signal.SIGINT, lambda *_: print("handled"))
first, second = Pipeline(backend="openvino"), Pipeline(backend="openvino")
del first
gc.collect()
del second
gc.collect()
signal.raise_signal(signal.SIGINT)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout) == (0, "handled\n")


def test_transformer_with_fixed_input_size_matches_training_network():
    export_target = DenseExportTarget(open_bundle("yonod-s"))
    image = torch.from_numpy(export_target.reference_inputs[-1])
    with torch.inference_mode():
        actual = export_target.create_module(Precision.FP32)(image)
        expected = load_network(export_target.bundle)(image.permute(0, 3, 1, 2))
    errors = export_target.compute_errors(*([output.numpy() for output in outputs] for outputs in (actual, expected)))
    assert max(errors.values()) < 1e-4
