"""What an installation without extras can run, and what it says about the rest."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from test_support.commands import run_cli
from test_support.models import copy_shipped_bundle
from test_support.training import run_train
from yonod_ros import InputError, Pipeline
from yonod_ros.inference import cuda

RELEASED_BUNDLE = Path(__file__).parents[1] / "released/fixtures/bundle"
BLOCK_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("torch torchvision timm scipy shapely onnx onnxscript huggingface_hub".split()))
"""
RUN_COMMAND = "from yonod_ros.cli.main import main; sys.exit(main(sys.argv[1:]))"
FUSE = """
from yonod_ros import Pipeline
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.fusion.instances import FUSION_CANDIDATES, create_instances
from yonod_ros.fusion.learned_fusion import compile_learned_fusion
import yonod_ros.evaluation.evaluate, yonod_ros.replay.job, yonod_ros.ros.node
pipeline, frame = Pipeline(model=sys.argv[1], candidates=FUSION_CANDIDATES), render_bedroom_view(20, (320, 240)).frame
instances = create_instances(pipeline(frame), frame.size, pipeline.detector.bundle)
print(pipeline.detector, *compile_learned_fusion(pipeline.detector.bundle).fuse_views([instances] * 2).labels)
"""


def run_without_extras(program, *arguments):
    command = [sys.executable, "-c", BLOCK_EXTRAS + program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("model", ["yonod-n", pytest.param("yonod-s", marks=pytest.mark.slow)])
def test_shipped_model_detects_and_fuses(model):
    process = run_without_extras(FUSE, model)
    assert process.stdout.startswith(f"{model} on openvino int8 "), process.stderr
    assert "bed" in process.stdout.split()


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (("train", "fine-tune"), "train"),
        (("export", "--onnx", "model.onnx"), "export"),
        (("bench", "--backend", "torch"), "cuda"),
        (("bench", "--model", __file__), "paper"),
    ],
)
def test_command_names_missing_extra(arguments, extra):
    process = run_without_extras(RUN_COMMAND, *arguments)
    assert (process.returncode, f"pip install '.[{extra}]'" in process.stderr) == (2, True), process.stderr


def test_released_bundle_runs_after_command_that_error_names(tmp_path):
    directory = shutil.copytree(RELEASED_BUNDLE, tmp_path / "mine")
    stored_files = {path: path.read_bytes() for path in directory.iterdir()}
    process = run_without_extras(RUN_COMMAND, "bench", "--model", directory)
    assert process.returncode == 2
    assert run_cli(*process.stderr.partition("run: yonod ")[2].split()) == 0
    assert {path: path.read_bytes() for path in stored_files} == stored_files
    process = run_without_extras(FUSE, directory)
    assert process.stdout.startswith("mine on openvino int8"), process.stderr


@pytest.mark.slow
def test_untrained_backbone_with_tensorflow_padding_runs(labeled_room, tmp_path):
    model = ("architecture.backbone=tf_mobilenetv3_small_minimal_100", "architecture.width=16", "input_size=[96,64]")
    assert run_train(labeled_room, tmp_path / "run", "steps=1", *model) == 0
    process = run_without_extras(RUN_COMMAND, "bench", "--model", tmp_path / "run", "--frames", 2)
    assert process.returncode == 0, process.stderr


def test_trained_bundle_runs(labeled_room, tmp_path):
    assert run_train(labeled_room, tmp_path / "run", "steps=1") == 0
    process = run_without_extras(RUN_COMMAND, "eval", labeled_room, "--model", tmp_path / "run", "--out", tmp_path)
    assert process.returncode == 0, process.stderr
    assert json.loads((tmp_path / "metrics.json").read_text())


def test_damaged_graph_file_is_refused(tmp_path):
    path = copy_shipped_bundle(tmp_path / "mine") / "graph.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"1234")
    with pytest.raises(InputError, match=r"graph\.safetensors.*yonod export"):
        Pipeline(model=path.parent, backend="openvino")


def test_unused_gpu_is_reported_once(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(cuda, "is_installed", lambda _: False)
    monkeypatch.setattr(cuda, "is_cuda_usable", lambda: False)
    cuda.warn_once_if_gpu_is_unused.cache_clear()
    Pipeline(), Pipeline()
    assert caplog.text.count("the extra 'cuda' is not installed") == 1
