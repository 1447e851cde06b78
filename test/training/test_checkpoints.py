"""What a run may and may not replace in its output directory."""

import dataclasses
import json
import os

import pytest
import safetensors.torch
import torch

from yonod_ros.core.errors import InputError
from yonod_ros.core.model_spec import Architecture, EncodingConfig, ModelSpec
from yonod_ros.training.checkpoints import CheckpointManager
from yonod_ros.training.config import TrainConfig

CONFIG = TrainConfig(dataset="data", out="run", steps=10)
SPEC = ModelSpec(Architecture("test_efficientnet", 4), ("bed",), (64, 64), EncodingConfig(), 0.3)
RUN_FILES = {"checkpoint.pt", "model.json", "weights.safetensors"}


def open_run(directory, config=CONFIG, dataset_digest="digest"):
    """Return the manager and the checkpoint that a new process would have."""
    manager = CheckpointManager(directory, config, dataset_digest)
    return manager, manager.load_checkpoint()


def save_new_weights(manager):
    network = torch.nn.Linear(2, 2)
    manager.save_checkpoint(SPEC, {"network": network}, network.state_dict())


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def edit_spec(directory):
    spec = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(spec | {"score_threshold": 0.45}))


def replace_weights(directory):
    safetensors.torch.save_file(torch.nn.Linear(2, 2).state_dict(), directory / "weights.safetensors")


def add_int8_and_fusion_files(directory):
    (directory / "int8.json").write_text("ranges")
    (directory / "fusion.safetensors").write_text("fusion weights")


@pytest.fixture
def run_directory(tmp_path):
    save_new_weights(open_run(tmp_path)[0])
    return tmp_path


def test_save_checkpoint_replaces_unmodified_bundle_without_backup(run_directory, caplog):
    original_files = read_files(run_directory)
    manager, _ = open_run(run_directory)
    save_new_weights(manager)
    save_new_weights(manager)
    assert {path.name for path in run_directory.iterdir()} == RUN_FILES
    assert read_files(run_directory)["weights.safetensors"] != original_files["weights.safetensors"]
    assert not caplog.records


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("modify_bundle", [edit_spec, replace_weights, add_int8_and_fusion_files])
def test_save_checkpoint_moves_modified_bundle_to_backup(run_directory, caplog, modify_bundle, is_running):
    running_manager, _ = open_run(run_directory)
    modify_bundle(run_directory)
    expected_files = read_files(run_directory)
    del expected_files["checkpoint.pt"]
    (run_directory / "backup-1").mkdir()
    save_new_weights(running_manager if is_running else open_run(run_directory)[0])
    assert read_files(run_directory / "backup-2") == expected_files
    assert read_files(run_directory).keys() == RUN_FILES
    assert "backup-2" in caplog.text


def test_complete_bundle_keeps_user_changes_if_weights_match(run_directory):
    edit_spec(run_directory)
    add_int8_and_fusion_files(run_directory)
    expected_files = read_files(run_directory)
    manager, checkpoint = open_run(run_directory)
    manager.complete_bundle(checkpoint.spec, checkpoint.bundle_weights)
    assert read_files(run_directory) == expected_files


@pytest.mark.parametrize("name", ["weights.safetensors", "model.json"])
def test_complete_bundle_restores_missing_file(run_directory, name):
    expected_files = read_files(run_directory)
    (run_directory / name).unlink()
    manager, checkpoint = open_run(run_directory)
    manager.complete_bundle(checkpoint.spec, checkpoint.bundle_weights)
    assert read_files(run_directory) == expected_files


def test_complete_bundle_moves_other_weights_to_backup(run_directory):
    run_weights = read_files(run_directory)["weights.safetensors"]
    replace_weights(run_directory)
    other_weights = read_files(run_directory)["weights.safetensors"]
    manager, checkpoint = open_run(run_directory)
    manager.complete_bundle(checkpoint.spec, checkpoint.bundle_weights)
    assert read_files(run_directory)["weights.safetensors"] == run_weights
    assert read_files(run_directory / "backup-1")["weights.safetensors"] == other_weights


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "int8.json", "fusion.safetensors"])
def test_load_checkpoint_rejects_bundle_file_without_checkpoint(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="already holds a model"):
        open_run(tmp_path)


def test_load_checkpoint_rejects_other_config_or_annotations(run_directory):
    assert open_run(run_directory, dataclasses.replace(CONFIG, dataset="moved", workers=3))[1].spec == SPEC
    with pytest.raises(InputError, match="a run with other steps;"):
        open_run(run_directory, dataclasses.replace(CONFIG, steps=9))
    with pytest.raises(InputError, match="a run with other annotations;"):
        open_run(run_directory, dataset_digest="other")


def test_load_checkpoint_assumes_default_for_key_that_it_predates(run_directory):
    document = torch.load(run_directory / "checkpoint.pt")
    del document["identity"]["layer_decay"]
    torch.save(document, run_directory / "checkpoint.pt")
    assert open_run(run_directory)[1].spec == SPEC
    with pytest.raises(InputError, match="other layer_decay"):
        open_run(run_directory, dataclasses.replace(CONFIG, layer_decay=0.5))


def test_load_checkpoint_rejects_truncated_file(run_directory):
    os.truncate(run_directory / "checkpoint.pt", 500)
    with pytest.raises(InputError, match=r"checkpoint\.pt: .*(damaged|corrupt)"):
        open_run(run_directory)


def test_lock_directory_rejects_second_run(run_directory):
    (first, _), (second, _) = open_run(run_directory), open_run(run_directory)
    with first.lock_directory(), pytest.raises(InputError, match="another run is training"), second.lock_directory():
        pass
