"""The sequence of training samples."""

from collections import Counter

import numpy as np
import pytest

from test_support.labeled_room import copy_and_edit_dataset
from test_support.training import create_train_config, create_training_dataset, write_label_images
from yonod_ros.core.frame import Modality
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.encoding.encoder import Encoder, convert_to_array


def test_epoch_has_each_frame_once_per_available_input_as_the_node_encodes_it(labeled_room, tmp_path):
    def remove_images(coco_json):
        del coco_json["images"][0]["depth_file"], coco_json["images"][1]["file_name"]

    directory = copy_and_edit_dataset(labeled_room, tmp_path, remove_images)
    samples = create_training_dataset(directory, "augmentation=none", "favour_rare_classes=false")
    config, dataset = create_train_config(directory, tmp_path), open_dataset(directory, ["train"])
    encoder = Encoder(EncodingConfig(**config.recipe), config.input_size)
    expected_items = [(0, "rgb"), (1, "dhs"), (2, "rgb"), (2, "dhs"), (2, "cppm")]
    item_by_image = {
        convert_to_array(encoder.encode_frame(dataset[index].frame, Modality(modality))[0]).tobytes(): (index, modality)
        for index, modality in expected_items
    }
    items = [item_by_image[samples[index].image.tobytes()] for index in range(10)]
    assert samples.samples_per_epoch == 5
    assert Counter(items[:5]) == Counter(items[5:]) == Counter(expected_items)
    assert items[:5] != items[5:]
    augmented_samples = create_training_dataset(directory)
    assert {augmented_samples[index].image.shape for index in range(24)} == {(96, 128, 3)}


def test_simulated_objects_are_labeled_if_class_name_differs_in_case(labeled_room, tmp_path):
    renamed = copy_and_edit_dataset(labeled_room, tmp_path, lambda coco: coco["categories"][0].update(name="Bed"))
    datasets = [create_training_dataset(directory, "simulated_share=1") for directory in (renamed, labeled_room)]
    actual, expected = ([samples[index].class_indices.tolist() for index in range(20)] for samples in datasets)
    assert actual == expected
    assert any(0 in class_indices for class_indices in actual)


@pytest.mark.parametrize("input_name", ["sffm", "random_patches"])
def test_random_mix_takes_each_pixel_from_rgb_or_dhs(labeled_room, input_name):
    overrides = ("augmentation=none", "favour_rare_classes=false", "recipe.patch=4")
    rgb, dhs, mixed = (
        create_training_dataset(labeled_room, *overrides, f"inputs={name}") for name in ("rgb", "dhs", input_name)
    )
    masks = []
    for index in range(16):
        image = mixed[index].image
        is_rgb, is_dhs = (image == rgb[index].image).all(2), (image == dhs[index].image).all(2)
        assert (is_rgb | is_dhs).all()
        masks.append(is_rgb)
    assert 0.2 < np.mean(masks) < 0.8
    assert len({mask.tobytes() for mask in masks}) == 16


def test_class_targets_lie_inside_their_boxes_after_augmentation(labeled_room, tmp_path):
    overrides = (f"label_images={write_label_images(tmp_path)}", "input_size=256x192")
    samples = create_training_dataset(labeled_room, *overrides)
    is_inside = []
    for index in range(30):
        sample = samples[index]
        class_targets = sample.auxiliary_targets[0]
        for row, column in zip(*np.nonzero(class_targets), strict=True):
            boxes = sample.boxes[sample.class_indices == class_targets[row, column] - 1]
            center = (8 * column + 4, 8 * row + 4)
            is_inside.append(((boxes[:, :2] <= center) & (boxes[:, 2:] > center)).all(1).any())
    assert len(is_inside) > 1000
    assert np.mean(is_inside) > 0.97
