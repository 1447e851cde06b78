"""A training run that the released version interrupted must resume.

fixtures/training_run was made at commit c329d16, with torch 2.14 and timm 1.0: `yonod train config.yaml` in that
directory, on three 96x72 views of the simulated bedroom, with a SIGINT during step 5 of 8. Its logs and its bundle were
removed; the bundle repeats the checkpoint's averaged weights.
"""

import shutil
from pathlib import Path

import pytest
import torch

from test_support.commands import run_cli
from test_support.training import read_weights
from yonod_ros.training.training_step import TrainingStep

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "training_run"


@pytest.fixture
def train_arguments(tmp_path):
    """The released run's command, for a copy of it and of its dataset at other paths."""
    dataset_directory = shutil.copytree(FIXTURE_DIRECTORY / "dataset", tmp_path / "moved")
    shutil.copytree(FIXTURE_DIRECTORY / "run", tmp_path / "run")
    paths = (f"dataset={dataset_directory}", f"label_images={dataset_directory}/labels", f"out={tmp_path / 'run'}")
    return ("train", FIXTURE_DIRECTORY / "config.yaml", *paths)


def test_released_checkpoint_restores_every_state(train_arguments, monkeypatch):
    actual = {}

    def capture_states(training_step, *_):
        actual.update({name: component.state_dict() for name, component in training_step.get_components().items()})
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingStep, "train_on_batch", capture_states)
    assert run_cli(*train_arguments) == 130
    expected = torch.load(FIXTURE_DIRECTORY / "run/checkpoint.pt")["states"]
    for name in ("network", "average", "guides"):
        torch.testing.assert_close(actual[name], expected[name], atol=0, rtol=0, check_device=False)
    actual_moments, expected_moments = actual["optimizer"]["state"], expected["optimizer"]["state"]
    torch.testing.assert_close(actual_moments, expected_moments, atol=0, rtol=0, check_device=False)


def test_released_checkpoint_resumes_at_its_step_and_finishes(train_arguments, tmp_path, capsys):
    assert run_cli(*train_arguments) == 0
    assert "Resuming at step 5" in capsys.readouterr().out
    released, finished = (torch.load(path / "run/checkpoint.pt") for path in (FIXTURE_DIRECTORY, tmp_path))
    states = finished["states"]
    assert finished["identity"].items() >= released["identity"].items()
    assert states.keys() == released["states"].keys()
    assert states["schedule"]["step"] == 8
    assert {int(state["step"]) for state in states["optimizer"]["state"].values()} == {8}
    torch.testing.assert_close(read_weights(tmp_path / "run"), states["average"], atol=0, rtol=0, check_device=False)
    assert not torch.equal(states["average"]["classify.1.bias"], released["states"]["average"]["classify.1.bias"])
