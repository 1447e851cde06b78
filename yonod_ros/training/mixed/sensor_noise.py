"""Photometric augmentation and sensor faults for a batch, without data-dependent branches or host synchronization.

Color is (B, 3, H, W) float in 0 to 255. Depth is (B, H, W) meters, 0 where invalid.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from yonod_ros.training.mixed.views import compute_pixel_coordinates

BLUR_PERIOD = 5  # One sample in this many is blurred.
BLUR_RADIUS_PX = 5
MIN_GAIN = 0.05
RAW_DEPTH_PROBABILITY = 0.75


def sample_uniform(like: Tensor, low: float, high: float) -> Tensor:
    """Draw one value for each sample, in a shape that broadcasts to `like`."""
    return torch.rand(len(like), *[1] * (like.ndim - 1), device=like.device) * (high - low) + low


def sample_bernoulli(like: Tensor, probability: float) -> Tensor:
    return sample_uniform(like, 0, 1) < probability


def _sample_normal(like: Tensor) -> Tensor:
    return torch.randn(len(like), *[1] * (like.ndim - 1), device=like.device)


def _sample_smooth_noise(like: Tensor, grain_px: int) -> Tensor:
    """Return (B, H, W) noise of about unit variance, correlated over `grain_px` pixels."""
    height, width = like.shape[-2:]
    coarse = torch.randn(len(like), 1, height // grain_px + 2, width // grain_px + 2, device=like.device)
    return 1.4 * functional.interpolate(coarse, (height, width), mode="bilinear")[:, 0]


def add_motion_blur(color: Tensor) -> None:
    """Blur every `BLUR_PERIOD`-th image in place, with a Gaussian that is elongated in a random direction."""
    images = color[BLUR_PERIOD - 1 :: BLUR_PERIOD]
    if not len(images):
        return
    offsets = torch.arange(-BLUR_RADIUS_PX, BLUR_RADIUS_PX + 1, device=color.device)
    angle = sample_uniform(images, 0, math.pi)
    along = (angle.cos() * offsets + angle.sin() * offsets[:, None]) / sample_uniform(images, 0.4, 3.0)
    across = (angle.cos() * offsets[:, None] - angle.sin() * offsets) / sample_uniform(images, 0.4, 0.9)
    kernels = torch.exp(-(along.square() + across.square()) / 2)
    kernels = (kernels / kernels.sum((2, 3), keepdim=True)).expand(-1, 3, -1, -1).flatten(0, 1)[:, None]
    padded = functional.pad(images, (BLUR_RADIUS_PX,) * 4, mode="replicate").flatten(0, 1)[None]
    images.copy_(functional.conv2d(padded, kernels, groups=len(kernels)).reshape(images.shape))


def jitter_color(color: Tensor) -> Tensor:
    """Vary hue, saturation, white balance, gamma and exposure. 15% of the images become dim and noisy."""
    gray = color.mean(1, keepdim=True)
    hue = _sample_normal(color) * torch.where(sample_bernoulli(color, 0.15), 1.0, 0.12)
    chroma = (color - gray) * hue.cos() + (color.roll(1, 1) - color.roll(-1, 1)) * (hue.sin() / math.sqrt(3))
    white_balance = 1 + 0.05 * torch.randn(len(color), 3, 1, 1, device=color.device)
    jittered = ((gray + chroma * sample_uniform(color, 0.4, 1.5)) * white_balance / 255).clamp(1e-4, 1)
    is_dim = sample_bernoulli(color, 0.15)
    dim_gain = sample_uniform(color, math.log(MIN_GAIN), math.log(0.5)).exp()
    gain = torch.where(is_dim, dim_gain, sample_uniform(color, 0.7, 1.3))
    noise_std = sample_uniform(color, 1, 5) * (is_dim | sample_bernoulli(color, 0.2))
    exposed = jittered ** (0.25 * _sample_normal(color)).exp() * (gain * 255)
    return (exposed + torch.randn_like(color) * noise_std).clamp(0, 255)


def corrupt_color(color: Tensor) -> Tensor:
    """Make color useless: darkness, a covered lens, overexposure or another frame, with lamps, dots and gain noise."""
    gain = torch.where(sample_bernoulli(color, 0.15), sample_uniform(color, 4, 12), sample_uniform(color, 0, 0.05))
    offset = sample_uniform(color, 0, 1) ** 3 * 160 * (1 + 0.2 * torch.randn(len(color), 3, 1, 1, device=color.device))
    corrupted = torch.where(sample_bernoulli(color, 0.1), color.roll(1, 0), color * gain + offset)
    lamps = (_sample_smooth_noise(color, 48)[:, None] - 1.3).clamp(min=0) * 400 * sample_bernoulli(color, 0.3)
    speckle = _sample_smooth_noise(color, 2)[:, None]
    dots = (speckle > sample_uniform(color, 1.2, 2.5)) * sample_uniform(color, 60, 255) * sample_bernoulli(color, 0.25)
    noise = torch.where(sample_bernoulli(color, 0.6), torch.randn_like(color), speckle)
    return (corrupted + lamps + dots + noise * (sample_uniform(color, 0, 1).square() * 70)).clamp(0, 255)


def add_depth_noise(depth: Tensor, color: Tensor) -> Tensor:
    """Give most images a raw sensor's noise, disparity quantization and holes."""
    noise_std = sample_uniform(depth, 0, 0.002) * depth + sample_uniform(depth, 0, 0.0012) * depth.square()
    ripple = torch.where(sample_bernoulli(depth, 0.6), _sample_smooth_noise(depth, 2), _sample_smooth_noise(depth, 5))
    noisy = depth + ripple * noise_std
    step = sample_uniform(depth, 0.001, 0.003)
    quantized = 1 / ((1 / (noisy.clamp(min=0.01) * step)).round().clamp(min=1) * step)
    noisy = torch.where(sample_bernoulli(depth, 0.4), quantized, noisy).clamp(min=0)
    raw = noisy * ((depth > 0) & ~_sample_hole_mask(depth, color))
    return torch.where(sample_bernoulli(depth, RAW_DEPTH_PROBABILITY), raw, depth)


def _sample_hole_mask(depth: Tensor, color: Tensor) -> Tensor:
    speckle = _sample_smooth_noise(depth, 2)
    is_out_of_range = depth + 0.15 * speckle > sample_uniform(depth, 3.8, 10)
    blobs = torch.where(sample_bernoulli(depth, 0.5), _sample_smooth_noise(depth, 16), _sample_smooth_noise(depth, 40))
    is_specular = blobs + 0.2 * speckle > sample_uniform(depth, 0.8, 3.0)

    near = torch.where(sample_bernoulli(depth, 0.5), depth.roll((1, 2), (1, 2)), depth.roll((-1, -4), (1, 2)))
    is_shadowed = (near > 0) & (depth - near > depth * (sample_uniform(depth, 0.05, 0.15) + 0.01 * speckle))

    x, y = compute_pixel_coordinates((depth.shape[2], depth.shape[1]), depth.device)
    vignette = torch.exp(-sample_uniform(depth, 0, 1.3) * (x.square() + y.square()).square())
    signal = (color.mean(1) + 8) * vignette / depth.clamp(min=0.5) * (depth > 0)
    cutoff = signal.mean((1, 2), keepdim=True) * sample_uniform(depth, -0.3, 0.45)
    is_weak_return = signal * (1 + 0.3 * speckle) < cutoff

    # Registered depth covers less than the color image.
    is_border = ((x + sample_uniform(depth, -0.08, 0.08)).abs() > sample_uniform(depth, 0.85, 1)) | (
        (y + sample_uniform(depth, -0.08, 0.08)).abs() > sample_uniform(depth, 0.85, 1)
    )
    return is_out_of_range | is_specular | is_shadowed | is_weak_return | (is_border & sample_bernoulli(depth, 0.3))


def perturb_up(up: Tensor) -> Tensor:
    """Add a calibration error to (B, 3) unit vectors, and sometimes the error of an undeclared tilt."""
    error_std = torch.where(sample_bernoulli(up, 0.15), math.radians(9), math.radians(1.5))
    return functional.normalize(up + torch.randn_like(up) * error_std, dim=1)
