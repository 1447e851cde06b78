"""Simulations of a color camera whose image is not black, but is of little use. Evaluation and replay offer them."""

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import get_image_size

REFERENCE_WIDTH = 640  # lengths in pixels are for an image of this width
FROZEN = "frozen"  # it needs an earlier image, so each caller implements it

# From (H, W, 3) float32 RGB to the same. The first generator is for what stays fixed in a stream, such as the position
# of a window, and the second for what changes in each frame.
type ColorFault = Callable[[np.ndarray, Generator, Generator], np.ndarray]


def apply_color_fault(name: str, rgb: np.ndarray, scene_seed: int, frame_seed: int) -> np.ndarray:
    """Return `rgb`, (H, W, 3) uint8, with the fault `name` of `COLOR_FAULTS`."""
    generators = np.random.default_rng([0, scene_seed]), np.random.default_rng([1, frame_seed])
    return np.rint(COLOR_FAULTS[name](rgb.astype(np.float32), *generators)).clip(0, 255).astype(np.uint8)


def _simulate_high_gain(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    return _add_noise(image * scene_rng.uniform(0.02, 0.1) + scene_rng.uniform(20, 70), scene_rng.uniform(10, 30), rng)


def _simulate_projector_dots(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    dots = (scene_rng.random(image.shape[:2]) < scene_rng.uniform(0.004, 0.02)).astype(np.float32)
    return _add_noise(image * 0.02 + 10 + cv2.GaussianBlur(dots, (0, 0), 1.1)[..., None] * 900, 5, rng)


def _simulate_backlight(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    window = _create_rectangle(image, scene_rng, scene_rng.uniform(0.25, 0.5), scene_rng.uniform(0.6, 1))
    return _add_noise(image * scene_rng.uniform(0.04, 0.12) + 255 * window, 2, rng)


def _simulate_motion_blur(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    radius, angle = round(scene_rng.uniform(15, 30) * _get_scale(image)), scene_rng.uniform(0, np.pi)
    offset = np.rint(radius * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * radius + 1,) * 2, np.float32)
    cv2.line(kernel, (radius - offset).tolist(), (radius + offset).tolist(), 1)
    return _add_noise(cv2.filter2D(image, -1, kernel / kernel.sum()), 1, rng)


def _simulate_covered_lens(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """A finger, which lets red light through, covers most of the lens or all of it."""
    cover = _blur_image(_create_rectangle(image, scene_rng, scene_rng.uniform(0.6, 1.3), 1), 20)
    color = np.array([1, 0.25, 0.2], np.float32) * scene_rng.uniform(40, 160)
    return _add_noise(image * (1 - cover) + color * cover, 3, rng)


def _simulate_monitor(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """A monitor in a dark room shows a picture, here the mirrored scene."""
    screen = _create_rectangle(image, scene_rng, *scene_rng.uniform(0.25, 0.5, 2))
    return _add_noise(
        image * 0.03 * (1 - screen) + image[:, ::-1] * 1.4 * screen + 40 * _blur_image(screen, 40), 4, rng
    )


def _simulate_defocus(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    return _add_noise(_blur_image(image, scene_rng.uniform(6, 14)), 1, rng)


def _simulate_fogged_lens(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    transmission = scene_rng.uniform(0.04, 0.15)
    veil = 0.3 * _blur_image(image, 60) + scene_rng.uniform(80, 170)
    return _add_noise(image * transmission + veil * (1 - transmission), 2, rng)


def _simulate_flashlight(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    beam = _blur_image(_create_rectangle(image, scene_rng, 0.25, 0.33), 30)
    return _add_noise(image * (0.03 + 3 * beam), 5, rng)


def _simulate_flicker_bands(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """A rolling shutter sees dimmed LED lamps as bright and dark bands."""
    phases = np.linspace(0, scene_rng.uniform(4, 20), len(image), dtype=np.float32) + rng.random()
    return _add_noise(image * np.where(phases % 1 < 0.4, 1.5, 0.05).astype(np.float32)[:, None, None], 3, rng)


def _simulate_glare(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """The exposure is set for a much darker room."""
    return _add_noise(image * scene_rng.uniform(4, 8), 2, rng)


def _simulate_torn_rows(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """Lost bytes displace each band of rows sideways."""
    bands = np.array_split(image, min(len(image), int(scene_rng.integers(8, 40))))
    return np.vstack([np.roll(band, rng.integers(image.shape[1]), 1) for band in bands])


def _simulate_dirt(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    cover = _blur_image((_create_blobs(image, scene_rng, 10) < scene_rng.uniform(0.45, 0.7)).astype(np.float32), 6)
    return _add_noise(image * (1 - cover) + np.array([60, 45, 30], np.float32) * cover, 2, rng)


def _simulate_water(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """Water on the lens displaces each part of the image."""
    offsets = np.dstack([_create_blobs(image, scene_rng, 16) - 0.5 for _ in range(2)])
    pixels = np.indices(image.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    pixels = np.asarray(pixels + offsets * scene_rng.uniform(40, 90) * _get_scale(image), np.float32)
    return _add_noise(
        cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), 2, rng
    )


def _simulate_reflection(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """A pane in front of the camera reflects a brighter room, here the mirrored scene."""
    transmission = scene_rng.uniform(0.15, 0.4)
    return _add_noise(image * transmission + image[:, ::-1] * (1 - transmission), 2, rng)


def _simulate_hot_pixels(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    is_hot = scene_rng.random(image.shape) < scene_rng.uniform(0.02, 0.1)
    return _add_noise(np.where(is_hot, np.float32(255), image * scene_rng.uniform(0.2, 0.6)), 3, rng)


def _simulate_partial_transfer(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """The rows that did not arrive are zero in YUV, which is green."""
    image[round(len(image) * rng.uniform(0.2, 0.6)) :] = (0, 135, 0)
    return image


def _simulate_colored_light(image: np.ndarray, scene_rng: Generator, rng: Generator) -> np.ndarray:
    """Only a red or a blue lamp is on."""
    gains = np.array([1.3, 0.08, 0.08], np.float32)
    return _add_noise(image * (gains if scene_rng.random() < 0.5 else gains[::-1]), 4, rng)


COLOR_FAULTS: dict[str, ColorFault] = {
    "gain": _simulate_high_gain,
    "projector": _simulate_projector_dots,
    "backlight": _simulate_backlight,
    "motion-blur": _simulate_motion_blur,
    "covered": _simulate_covered_lens,
    "monitor": _simulate_monitor,
    "defocus": _simulate_defocus,
    "fog": _simulate_fogged_lens,
    "flashlight": _simulate_flashlight,
    "flicker": _simulate_flicker_bands,
    "glare": _simulate_glare,
    "torn": _simulate_torn_rows,
    "dirt": _simulate_dirt,
    "water": _simulate_water,
    "reflection": _simulate_reflection,
    "hot-pixels": _simulate_hot_pixels,
    "partial": _simulate_partial_transfer,
    "colored-light": _simulate_colored_light,
}


COLOR_FAULT_NAMES = (*COLOR_FAULTS, FROZEN)


def _get_scale(image: np.ndarray) -> float:
    return max(image.shape[:2]) / REFERENCE_WIDTH


def _add_noise(image: np.ndarray, standard_deviation: float, rng: Generator) -> np.ndarray:
    return image + np.float32(standard_deviation) * rng.standard_normal(image.shape, np.float32)


def _blur_image(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Approximate a Gaussian by three box filters, whose time does not depend on `sigma_px`."""
    length = int(2 * sigma_px * _get_scale(image)) | 1
    return functools.reduce(lambda blurred, _: cv2.blur(blurred, (length, length)), range(3), image).reshape(
        image.shape
    )


def _create_blobs(image: np.ndarray, rng: Generator, count: int) -> np.ndarray:
    """Return (H, W, 1) smooth noise, about 0..1, that has `count` random values along each edge."""
    values = rng.random((count, count), np.float32)
    return cv2.resize(values, get_image_size(image), interpolation=cv2.INTER_CUBIC)[..., None]


def _create_rectangle(image: np.ndarray, rng: Generator, width: float, height: float) -> np.ndarray:
    """Return an (H, W, 1) mask of a rectangle at a random position. `width` and `height` are fractions of the image."""
    size, fractions = np.array(get_image_size(image)), np.minimum((width, height), 1)
    start = rng.uniform(0, 1 - fractions)
    (left, top), (right, bottom) = np.rint([start * size, (start + fractions) * size]).astype(int)
    mask = np.zeros((*image.shape[:2], 1), np.float32)
    mask[top:bottom, left:right] = 1
    return mask
