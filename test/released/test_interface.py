"""Every name that the released documentation shows must still exist. fixtures/interface.json lists them."""

import dataclasses
import importlib
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from test_support.commands import REPOSITORY_ROOT, run_cli
from test_support.live_node import LiveNode
from yonod_ros import Frame, Modality, Pipeline
from yonod_ros.core.model_spec import Architecture, EncodingConfig, ModelSpec
from yonod_ros.core.settings import PARAMETER_SPECS
from yonod_ros.data.recordings.sequences import IntrinsicsFile
from yonod_ros.messages.camera_presets import load_preset_topics
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.training.config import TrainConfig, load_config_values
from yonod_ros.training.fusion.trainer import FusionConfig

INTERFACE = json.loads((Path(__file__).with_name("fixtures") / "interface.json").read_text())
RECORD_TYPES = {
    "train": TrainConfig,
    "fusion": FusionConfig,
    "architecture": Architecture,
    "recipe": EncodingConfig,
    "model.json": ModelSpec,
    "intrinsics": IntrinsicsFile,
}


@pytest.mark.parametrize(("name", "choices"), INTERFACE["parameters"].items())
def test_parameter_exists_with_its_choices(name, choices):
    assert set(choices) <= set(PARAMETER_SPECS[name].choices)


@pytest.mark.parametrize(("command", "options"), INTERFACE["options"].items())
def test_command_has_its_options(command, options, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_cli(command, "--help")
    assert set(options) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize(("file_type", "keys"), INTERFACE["config_keys"].items())
def test_file_type_has_its_keys(file_type, keys):
    assert set(keys) <= {record_field.name for record_field in dataclasses.fields(RECORD_TYPES[file_type])}


@pytest.mark.parametrize("name", INTERFACE["training_configs"])
def test_training_config_loads(name):
    assert load_config_values(name, [])


@pytest.mark.parametrize("name", INTERFACE["camera_presets"])
def test_camera_preset_loads(name):
    assert load_preset_topics(name)


@pytest.mark.parametrize("name", INTERFACE["launch_files"])
def test_launch_file_exists(name):
    assert "def generate_launch_description" in (REPOSITORY_ROOT / "launch" / name).read_text()


@pytest.mark.parametrize(("module", "names"), INTERFACE["python_names"].items())
def test_python_names_can_be_imported(module, names):
    assert all(callable(getattr(importlib.import_module(module), name)) for name in names)


def test_python_interface_has_documented_arguments_and_attributes(bedroom_view):
    source = bedroom_view.frame
    pipeline = Pipeline(modality="dhs", classes=["bed"])
    pipeline.configure(score_threshold=0.3)
    result = pipeline(Frame(rgb=source.rgb, depth=source.depth, intrinsics=source.intrinsics, up=source.up, stamp=1.0))
    assert (result.modality, result.reason, result.masks) == (Modality.DHS, "forced", None)
    detection = result.detections[0]
    assert (detection.label, detection.id, len(detection.box), detection.score > 0.3) == ("bed", "1", 4, True)
    box = detection.box_3d
    assert (len(box.center), len(box.size), len(box.orientation), box.covariance.shape) == (3, 3, 4, (6, 6))


def test_node_has_its_topics():
    assert set(INTERFACE["subscribed_topics"]) <= set(InputTopic)
    expected = {(topic.lstrip("/"), message_type) for topic, message_type in INTERFACE["published_topics"].items()}
    with closing(LiveNode("-p", "share_instances:=true", "-p", "peers:=[wall]")) as node:
        node.wait_until(lambda: node.status, "diagnostics")

        def list_published_topics():
            publishers = node.node.get_publisher_names_and_types_by_node("yonod", node.namespace)
            return {(topic.removeprefix(f"{node.namespace}/"), message_types[0]) for topic, message_types in publishers}

        node.assert_eventually(lambda: expected <= list_published_topics(), "all topics")
