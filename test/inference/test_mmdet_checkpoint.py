"""Reading mmdetection checkpoints."""

import os
import sys

import pytest
import torch

from test_support.mmdet_case import save_checkpoint
from yonod_ros import InputError, Pipeline
from yonod_ros.core.labels import PAPER_CLASSES
from yonod_ros.inference.loading import open_bundle

STATE = {"backbone.conv1.weight": torch.zeros(1)}


def test_labels_come_from_checkpoint_or_setting(tmp_path):
    def load_spec(checkpoint, *checkpoint_labels):
        torch.save(checkpoint, tmp_path / "model.pth")
        return open_bundle(str(tmp_path / "model.pth"), *checkpoint_labels).spec

    coco = load_spec(STATE, "coco")
    assert (len(coco.labels), coco.labels[1], coco.labels[-1], coco.modalities) == (
        80,
        "bicycle",
        "toothbrush",
        ("rgb",),
    )
    for meta in ({"CLASSES": coco.labels}, {"dataset_meta": {"classes": list(coco.labels)}}):
        assert load_spec({"meta": meta, "state_dict": STATE}, "paper") == coco
    assert load_spec({"state_dict": STATE, "meta": None}, "paper").labels == PAPER_CLASSES
    with pytest.raises(InputError, match="set checkpoint_labels to coco or paper"):
        load_spec({"state_dict": STATE})


@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoint_that_needs_unsafe_loading_is_rejected_without_executing(tmp_path, is_zip):
    class ExecutesOnLoad:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(
        {"state_dict": STATE, "meta": ExecutesOnLoad()}, tmp_path / "model.pth", _use_new_zipfile_serialization=is_zip
    )
    with pytest.raises(InputError, match=r"model\.pth: it needs unsafe loading.*mkdir"):
        Pipeline(model=tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_unsupported_checkpoint_error_names_cause(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mmdet", None)
    (config := tmp_path / "config.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    resnet_path = save_checkpoint(tmp_path / "resnet.pth", STATE)
    torch.save([1], tmp_path / "list.pth")
    for settings, expected_message in (
        ({"model": resnet_path}, "not a Mask R-CNN on Swin"),
        ({"model": resnet_path, "backend": "openvino"}, "not a Mask R-CNN on Swin"),
        ({"model": resnet_path, "mmdet_config": config}, "needs mmdet 3"),
        ({"mmdet_config": config}, "must be an mmdetection checkpoint"),
        ({"model": config}, "not a checkpoint"),
        ({"model": tmp_path / "list.pth"}, "no state_dict"),
    ):
        with pytest.raises(InputError, match=expected_message):
            Pipeline(**settings)
    assert not (tmp_path / "ran").exists()
