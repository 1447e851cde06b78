"""`augmentation=robot`, the default: a random viewpoint, pasted objects, a low camera, then sensor noise."""

import dataclasses
from collections.abc import Callable

from numpy.random import Generator

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Size
from yonod_ros.training.augmentation.copy_paste import paste_objects
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.augmentation.sensor_noise import add_sensor_noise
from yonod_ros.training.augmentation.view_synthesis import synthesize_random_low_view
from yonod_ros.training.augmentation.viewpoint import randomize_viewpoint

COPY_PASTE_PROBABILITY = 0.4
LOW_VIEW_PROBABILITY = 0.15


def apply_robot_augmentation(
    sample: AugmentationSample,
    size: Size,
    modality: Modality,
    draw_paste_source: Callable[[Generator], AugmentationSample],
    rng: Generator,
) -> AugmentationSample:
    """Return `sample` as a robot's sensor might record it, before encoding.

    Args:
        sample: Copy-paste and the low camera apply only if it has an instance mask.
        size: The width and height of the result.
        modality: The result has only the images that it uses.
        draw_paste_source: Loads a random sample to copy objects from.
        rng: The source of randomness.
    """
    sample = randomize_viewpoint(sample, size, rng)
    if sample.instance_mask is not None:
        if rng.random() < COPY_PASTE_PROBABILITY:
            sample = paste_objects(sample, draw_paste_source(rng), rng)
        if rng.random() < LOW_VIEW_PROBABILITY:
            sample = synthesize_random_low_view(sample, rng)
    return dataclasses.replace(sample, frame=add_sensor_noise(sample.frame, modality, rng))
