"""Small training configs and samples, and readers for a run's outputs."""

import functools

import cv2
import numpy as np

from test_support.commands import run_cli
from test_support.labeled_room import VIEWS
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_camera, create_bedroom_items
from yonod_ros.data.simulation.raycast import render_scene
from yonod_ros.inference.loading import open_bundle
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.config import load_config_values, parse_train_config
from yonod_ros.training.initialization import create_model_spec
from yonod_ros.training.training_dataset import TrainingDataset

TINY_MODEL_OVERRIDES = (
    "start=scratch",
    "architecture={backbone: test_efficientnet, width: 32}",
    "input_size=[128, 96]",
)


def create_overrides(dataset_directory, output_directory, *extra, model=TINY_MODEL_OVERRIDES):
    """Return the KEY=VALUE arguments of a fast, offline run. Those in `extra` take precedence."""
    defaults = ("validation=none", "feature_teacher=none", "workers=0", "precision=float32")
    return [*model, f"dataset={dataset_directory}", f"out={output_directory}", *defaults, *extra]


def run_train(dataset_directory, output_directory, *overrides):
    return run_cli("train", "yonod-n", *create_overrides(dataset_directory, output_directory, *overrides))


def create_train_config(dataset_directory, output_directory, *extra):
    """Return the yonod-n config with `create_overrides` applied."""
    overrides = create_overrides(dataset_directory, output_directory, *extra)
    return parse_train_config(load_config_values("yonod-n", overrides))


def create_training_dataset(dataset_directory, *overrides):
    """Return the samples of a run on `dataset_directory`, without simulated ones unless `overrides` adds them."""
    config = create_train_config(dataset_directory, dataset_directory / "run", "simulated_share=0", *overrides)
    dataset = open_dataset(dataset_directory, ["train"])
    return TrainingDataset(dataset, create_model_spec(config, dataset, None), config)


def read_weights(bundle_directory):
    return open_bundle(str(bundle_directory)).get_weights()


def read_logged_scalars(run_directory, tag):
    """Return the (step, value) pairs of the TensorBoard `tag`."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # slow to import

    return [(event.step, event.value) for event in EventAccumulator(str(run_directory / "logs")).Reload().Scalars(tag)]


def render_with_instance_mask(items, camera):
    """Render `items` as an `AugmentationSample`. An object has the pixels whose depth it gives when rendered alone."""
    view, instance_mask = render_scene(items, camera, LIGHT_POSITION), np.zeros(camera.size[::-1], np.int32)
    for item in filter(lambda item: item.label, items):
        item_mask = (render_scene([item], camera, LIGHT_POSITION).frame.depth == view.frame.depth) & (
            view.frame.depth > 0
        )
        left, top, width, height = cv2.boundingRect(item_mask.view(np.uint8))
        for index in np.flatnonzero((view.boxes == (left, top, left + width, top + height)).all(1)):
            instance_mask[item_mask] = index + 1
    return AugmentationSample(view.frame, view.boxes, view.labels, instance_mask)


@functools.cache
def render_bedroom_sample(view_index=20, size=(320, 240)):
    """Return a view of the simulated bedroom with its instance mask. It is cached, so do not modify it."""
    return render_with_instance_mask(create_bedroom_items(), create_bedroom_camera(view_index, size))


def write_label_images(parent_directory):
    """Write the label images of the `labeled_room` dataset to `parent_directory`/labels, and return that path."""
    directory = parent_directory / "labels"
    directory.mkdir()
    for view_index in VIEWS:
        instance_mask = render_bedroom_sample(view_index, (256, 192)).instance_mask
        cv2.imwrite(str(directory / f"{view_index}.png"), instance_mask.astype(np.uint8))
    return directory
