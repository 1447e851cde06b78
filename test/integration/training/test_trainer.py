"""`yonod train` in the test's process: convergence, precision, the time budget and rejected runs."""

import json

import pytest

from test_support.commands import run_cli
from test_support.labeled_room import copy_and_edit_dataset
from test_support.training import read_logged_scalars, read_weights, run_train
from yonod_ros.inference.loading import open_bundle


@pytest.mark.slow
def test_train_from_scratch_converges_and_logs_the_scores_of_eval(labeled_room, tmp_path, capsys):
    run_directory = tmp_path / "run"
    overrides = ("steps=220", "batch_size=6", "learning_rate=5e-3", "backbone_rate_factor=1", "simulated_share=0")
    assert run_train(labeled_room, run_directory, *overrides, f"validation={labeled_room}") == 0
    assert "3 validation frames are also trained on" in capsys.readouterr().err
    assert open_bundle(str(run_directory)).spec.labels == ("bed", "bookshelf")
    assert run_cli("eval", labeled_room, "--model", run_directory, "--backend", "torch", "--out", tmp_path) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    for modality in ("rgb", "dhs", "cppm"):
        assert metrics[modality]["classes"]["bed"]["AP50"] > 60
        steps, scores = zip(*read_logged_scalars(run_directory, f"AP50 all/{modality}"), strict=True)
        assert steps == (55, 110, 165, 220)
        assert scores[-1] == pytest.approx(metrics[modality]["groups"]["all"]["AP50"], abs=0.01)
    (_, first_loss), *_, (_, last_loss) = read_logged_scalars(run_directory, "loss/total")
    assert last_loss < first_loss / 2


def test_train_rejects_directory_of_another_run_and_keeps_its_bundle(labeled_room, tmp_path, capsys):
    def get_error_message(dataset_directory, *overrides):
        assert run_train(dataset_directory, run_directory, "steps=1", *overrides) == 2
        return capsys.readouterr().err

    run_directory = tmp_path / "run"
    assert run_train(labeled_room, run_directory, "steps=1") == 0
    expected_digest = open_bundle(str(run_directory)).digest
    assert "a run with other steps" in get_error_message(labeled_room, "steps=9")
    edited_dataset = copy_and_edit_dataset(labeled_room, tmp_path, lambda coco_json: coco_json["annotations"].pop())
    assert "other annotations" in get_error_message(edited_dataset)
    (run_directory / "checkpoint.pt").unlink()
    assert "already holds a model" in get_error_message(labeled_room)
    assert open_bundle(str(run_directory)).digest == expected_digest


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("start=yonod-n", "the config fine-tune takes any model"),
        ("start=coco.pth", "start: coco.pth: no such file"),
        ("recipe.anglestep=1", "did you mean 'recipe.angle_step'"),
        ("architecture.backbone=swin_tiny_patch4_window7_224", "cannot be used here"),
        ("augmentation=paper", "only mask_rcnn"),
    ],
)
def test_train_rejects_invalid_run_before_writing(labeled_room, tmp_path, capsys, override, expected_message):
    assert run_train(labeled_room, tmp_path / "run", override) == 2
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_train_keeps_last_finite_weights_on_divergence(labeled_room, tmp_path, capsys):
    assert run_train(labeled_room, tmp_path, "steps=30", "batch_size=2", "learning_rate=1e3", "checkpoint_every=1") == 2
    assert "diverged" in capsys.readouterr().err
    assert {bool(tensor.isfinite().all()) for tensor in read_weights(tmp_path).values()} == {True}


def test_train_completes_when_time_budget_expires(labeled_room, tmp_path, capsys):
    assert [run_train(labeled_room, tmp_path, "steps=1000000000", "minutes=0.01") for _ in range(2)] == [0, 0]
    assert capsys.readouterr().out.count("The run is complete") == 1
    assert open_bundle(str(tmp_path)).spec.labels == ("bed", "bookshelf")


def test_mixed_precision_loss_is_close_to_float32_loss(labeled_room, tmp_path):
    losses = {}
    for precision in ("float32", "bfloat16", "float16"):
        assert run_train(labeled_room, tmp_path / precision, "steps=1", "batch_size=4", f"precision={precision}") == 0
        [(_, losses[precision])] = read_logged_scalars(tmp_path / precision, "loss/total")
    for precision in ("bfloat16", "float16"):
        assert losses["float32"] != losses[precision] == pytest.approx(losses["float32"], rel=0.1)
