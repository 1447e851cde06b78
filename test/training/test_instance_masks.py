"""Deriving instance masks from label images."""

import dataclasses

import cv2
import numpy as np
import pytest

from test_support.training import render_bedroom_sample, write_label_images
from yonod_ros.core.errors import InputError
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.augmentation.viewpoint import warp_to_camera
from yonod_ros.training.instance_masks import read_instance_mask, validate_label_images


@pytest.mark.parametrize("encoding", ["classes", "instances", "colors"])
def test_read_instance_mask_accepts_class_instance_and_color_images(tmp_path, encoding):
    sample = render_bedroom_sample()
    class_names = sorted(set(sample.labels))
    class_values = np.array([900, *(class_names.index(label) for label in sample.labels)], np.uint16)
    palettes = {
        "classes": class_values,
        "instances": np.arange(len(class_values), dtype=np.uint8),
        "colors": np.random.default_rng(0).integers(256, size=(len(class_values), 3), dtype=np.uint8),
    }
    cv2.imwrite(str(tmp_path / "labels.png"), palettes[encoding][sample.instance_mask])
    assert (read_instance_mask(tmp_path / "labels.png", sample) == sample.instance_mask).mean() > 0.999


def test_read_instance_mask_keeps_loose_and_duplicate_boxes(tmp_path):
    frame = render_bedroom_sample().frame
    label_image = np.zeros(frame.size[::-1], np.uint8)
    label_image[60:100, 60:100], label_image[120:180, 180:260] = 1, 2
    cv2.imwrite(str(tmp_path / "labels.png"), label_image)
    boxes = np.array([[45, 45, 115, 115], [180, 120, 260, 180], [180, 120, 260, 180]], np.float32)
    sample = AugmentationSample(frame, boxes, ("loose", "table", "desk"))
    instance_mask = read_instance_mask(tmp_path / "labels.png", sample)
    assert (instance_mask[60:100, 60:100] == 1).all()
    sample = dataclasses.replace(sample, instance_mask=instance_mask)
    assert warp_to_camera(sample, frame.intrinsics, frame.size, np.eye(3)).boxes == pytest.approx(boxes, abs=0.01)


def test_validate_label_images_lists_missing_and_unreadable_files(labeled_room, tmp_path):
    directory, dataset = write_label_images(tmp_path), open_dataset(labeled_room, ["train"])
    validate_label_images(dataset, str(directory))
    (directory / "25.png").unlink()
    (directory / "30.png").write_text("text")
    with pytest.raises(InputError, match=r"(?s)2 (problem|error).*25.png: No such file.*30.png: not an image"):
        validate_label_images(dataset, str(directory))
