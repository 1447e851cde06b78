"""Simulated sensor errors. The depth of a dataset is often inpainted and smooth, and a robot's never is."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame, Modality
from yonod_ros.core.geometry.camera import Vector

MIN_GAIN_RGB_ONLY = 0.08
MIN_GAIN_WITH_DEPTH = 0.02
DEPTH_NOISE_PROBABILITY = 0.75


def add_sensor_noise(frame: Frame, modality: Modality, rng: Generator) -> Frame:
    """Return the images of `frame` that `modality` uses, with random errors in color, depth and the up vector."""
    rgb = None
    if frame.rgb is not None and modality.uses_rgb:
        rgb = jitter_color(frame.rgb, MIN_GAIN_WITH_DEPTH if modality.uses_depth else MIN_GAIN_RGB_ONLY, rng)
    depth = frame.depth if modality.uses_depth else None
    if depth is not None and rng.random() < DEPTH_NOISE_PROBABILITY:
        depth = add_depth_noise(depth, frame.rgb, rng)
    return Frame(rgb, depth, frame.intrinsics, _perturb_up_vector(frame.up or HORIZONTAL_CAMERA_UP, rng))


def jitter_color(rgb: np.ndarray, min_gain: float, rng: Generator) -> np.ndarray:
    """Randomize the hue, saturation, white balance and exposure of `rgb`, and sometimes add blur and noise.

    Args:
        rgb: (H, W, 3) uint8.
        min_gain: The lowest brightness factor of a simulated low-light image, 0 to 0.5.
        rng: The source of randomness.
    """
    gray_matrix = np.full((3, 3), 1 / 3)
    hue_rotation = cv2.Rodrigues(np.full(3, rng.normal(0, 1.0 if rng.random() < 0.25 else 0.12)))[0]
    saturation_matrix = gray_matrix + rng.uniform(0.4, 1.5) * (np.eye(3) - gray_matrix)
    color_matrix = saturation_matrix @ hue_rotation * rng.normal(1, 0.05, (3, 1))
    is_low_light = rng.random() < 0.2
    gain = math.exp(rng.uniform(*np.log([min_gain, 0.5]))) if is_low_light else rng.uniform(0.7, 1.3)
    gamma = math.exp(rng.normal(0, 0.25))
    tone_curve = np.clip(np.linspace(0, 1, 256) ** gamma * gain * 255, 0, 255).astype(np.uint8)
    image = cv2.LUT(cv2.transform(rgb, color_matrix), tone_curve)
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.3))
    if is_low_light or rng.random() < 0.15:
        noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 5)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    return image


def add_depth_noise(depth: np.ndarray, rgb: np.ndarray | None, rng: Generator) -> np.ndarray:
    """Return `depth` with noise that grows with distance, quantization and holes.

    Args:
        depth: (H, W) float32 meters, and 0 where invalid.
        rgb: (H, W, 3) uint8, if available. Dark surfaces then get more holes.
        rng: The source of randomness.
    """
    noise = _sample_smooth_noise(depth.shape, rng.uniform(1, 4), rng)
    noisy_depth = depth + noise * (rng.uniform(0, 0.002) * depth + rng.uniform(0, 0.0012) * depth**2)
    if rng.random() < 0.4:  # stereo and structured light measure quantized disparity
        disparity_step = rng.uniform(0.001, 0.003)
        step_counts = np.maximum(np.rint(1 / np.maximum(noisy_depth, 0.01) / disparity_step), 1)
        noisy_depth = 1 / (step_counts * disparity_step)
    return np.where((depth > 0) & ~_sample_hole_mask(depth, rgb, rng), noisy_depth, 0).astype(np.float32)


def _perturb_up_vector(up: Vector, rng: Generator) -> list[float]:
    """The small error is that of a calibration. The large one is that of a tilted camera without a gravity source."""
    standard_deviation = math.radians(9.0 if rng.random() < 0.15 else 1.5)
    return [component + rng.normal(0, standard_deviation) for component in up]


def _sample_hole_mask(depth: np.ndarray, rgb: np.ndarray | None, rng: Generator) -> np.ndarray:
    speckle = _sample_smooth_noise(depth.shape, rng.uniform(1, 2.5), rng)
    hole_mask = depth + 0.15 * speckle > rng.uniform(3.8, 10)  # out of range
    gloss = _sample_smooth_noise(depth.shape, rng.uniform(12, 50), rng)
    hole_mask |= gloss + 0.2 * speckle > rng.uniform(0.7, 2.5)  # glass and specular surfaces

    shadow_kernel = np.ones((rng.integers(2, 4), rng.integers(2, 8)), np.uint8)
    depth_jumps = depth - cv2.erode(depth, shadow_kernel)
    hole_mask |= depth_jumps > depth * (rng.uniform(0.05, 0.15) + 0.01 * speckle)  # occlusion shadows

    if rng.random() < 0.6:  # a weak return: dark or distant surfaces, and the rim of the projector's cone
        y_squared, x_squared = (np.linspace(-1, 1, length, dtype=np.float32) ** 2 for length in depth.shape)
        vignetting = np.exp(-rng.uniform(0, 1.3) * (y_squared[:, None] + x_squared) ** 2)
        brightness = 1 if rgb is None else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) + np.float32(8)
        signal = brightness * vignetting / np.maximum(depth, 0.5)
        min_signal = np.quantile(signal[::8, ::8], rng.uniform(0.02, 0.35))
        hole_mask |= signal * (1 + 0.3 * speckle) < min_signal

    if rng.random() < 0.3:  # registered depth covers less than the color image
        top, left, bottom, right = (rng.uniform(0, 0.1, 4) * np.tile(depth.shape, 2)).astype(int) + 1
        hole_mask[:top] = hole_mask[-bottom:] = hole_mask[:, :left] = hole_mask[:, -right:] = True
    return hole_mask


def _sample_smooth_noise(shape: tuple[int, ...], correlation_length_px: float, rng: Generator) -> np.ndarray:
    """Return float32 noise of `shape`, with a variance of about 1."""
    coarse_shape = [math.ceil(length / correlation_length_px) + 1 for length in shape]
    return cv2.resize(rng.standard_normal(coarse_shape, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
