"""From sampled frames to encoded images and their targets, on the device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.encoding.mixing import chessboard_mask
from yonod_ros.modeling.dense import STRIDE
from yonod_ros.training.mixed.sampling import SampledFrames
from yonod_ros.training.mixed.sensor_noise import (
    add_depth_noise,
    add_motion_blur,
    corrupt_color,
    jitter_color,
    perturb_up,
    sample_bernoulli,
    sample_uniform,
)
from yonod_ros.training.mixed.views import (
    apply_homography,
    compute_pixel_coordinates,
    scale_optical_axis,
    warp_boxes,
    warp_images,
)

CORRUPT_COLOR_PROBABILITY = 0.15  # In CPPM.
SCENE_SCALE_RANGE = (0.85, 1.18)
OTHER_LENS_PROBABILITY = 0.25
LENS_FACTOR_RANGE = (0.6, 1.2)  # Of focal length and depth. 0.6 widens a 64 degree view to 92 degrees.
MIN_VALID_DEPTH_FRACTION = 0.1
DEPTH_PROBE_GRID_SIZE = (4, 4)


class MixedBatch(NamedTuple):
    """`h` and `w` count the cells of the dense network's grid."""

    images: Tensor  # (B, 3, H, W) uint8.
    boxes: Tensor  # (B, N, 4) in pixels.
    class_scores: Tensor  # (B, N, labels) targets in 0 to 1. Padding has zeros.
    is_known: Tensor  # (B, labels, h, w) bool: where the absence of a box is a negative example.
    features: Tensor  # (B, F, h, w) of the teacher. F is 0 without a teacher.
    feature_mask: Tensor  # (B, 1, h, w) bool.


class BatchAugmenter:
    """Augments and encodes frames at one image size."""

    def __init__(
        self,
        recipe: EncodingConfig,
        size: Size,
        modalities: Sequence[Modality],
        device: torch.device,
        use_compiler: bool,
    ) -> None:
        self.size, self._encoder = size, Encoder(recipe)
        self._chessboard = torch.from_numpy(chessboard_mask(size[1], size[0], recipe.patch)).to(device)
        self._sensor_use = torch.tensor([(item.uses_rgb, item.uses_depth) for item in modalities], device=device)
        self._encode = torch.compile(self._encode_images, dynamic=False) if use_compiler else self._encode_images

    def __call__(self, frames: SampledFrames) -> MixedBatch:
        fields, (width, height) = frames.fields, self.size
        color, depth = warp_images(frames.groups, fields["frame_from_view"], self.size)
        add_motion_blur(color)
        is_possible = (fields["sensors"][:, None] | ~self._sensor_use).all(-1)
        uses_color, uses_depth = self._sensor_use[(is_possible + torch.rand_like(is_possible.float())).argmax(1)].T
        is_corrupt = uses_color & uses_depth & sample_bernoulli(uses_color, CORRUPT_COLOR_PROBABILITY)
        images, has_depth = self._encode(
            color, depth, fields["focal"], fields["up"], uses_color, uses_depth, is_corrupt
        )

        boxes, is_visible = warp_boxes(fields["boxes"], fields["view_from_frame"], self.size)
        # An object that lies in a hole is invisible in depth, and a target there would teach guessing.
        is_visible &= (uses_color & ~is_corrupt)[:, None] | (_probe_boxes(has_depth, boxes) > MIN_VALID_DEPTH_FRACTION)
        boxes = (boxes + 1) / 2
        boxes[..., 0::2] *= width
        boxes[..., 1::2] *= height
        class_scores = fields["class_scores"] / 255 * is_visible[..., None]

        cells = compute_pixel_coordinates((width // STRIDE, height // STRIDE), depth.device)
        grid, _ = apply_homography(fields["frame_from_view"], *cells)
        features = grid.new_zeros(len(grid), 0, *grid.shape[1:3])
        if "features" in frames.groups[0]:
            features = torch.cat([group["features"] for group in frames.groups]).float()
            features = functional.grid_sample(features, grid, padding_mode="border", align_corners=False)
        feature_mask = (grid.abs().amax(-1) < 1)[:, None] & fields["sensors"][:, :1, None, None]
        is_known = fields["is_known"][..., None, None].expand(-1, -1, *grid.shape[1:3])
        return MixedBatch(images, boxes, class_scores, is_known, features, feature_mask)

    def _encode_images(
        self,
        color: Tensor,
        depth: Tensor,
        focal: Tensor,
        up: Tensor,
        uses_color: Tensor,
        uses_depth: Tensor,
        is_corrupt: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return (B, 3, H, W) uint8 images, and (B, H, W) bool where depth is valid. The last 3 arguments are (B,)."""
        lens_factor = sample_uniform(depth, *map(math.log, LENS_FACTOR_RANGE))
        lens_factor = (lens_factor * sample_bernoulli(depth, OTHER_LENS_PROBABILITY)).exp()
        depth = add_depth_noise(depth * (lens_factor * sample_uniform(depth, *SCENE_SCALE_RANGE)), color)
        x, y = compute_pixel_coordinates(self.size, depth.device)
        ray_x, ray_y = x / (focal[:, :1, None] * lens_factor), y / (focal[:, 1:, None] * lens_factor)
        up = perturb_up(scale_optical_axis(up, lens_factor.flatten()))
        dhs = self._encoder.encode_depth(self.size, depth, ray_x, ray_y, up).permute(0, 3, 1, 2)
        color = torch.where(is_corrupt[:, None, None, None], corrupt_color(color), jitter_color(color))
        takes_color = uses_color[:, None, None, None] & (self._chessboard | ~uses_depth[:, None, None, None])
        return torch.where(takes_color, color.round().to(torch.uint8), dhs), depth > 0


def _probe_boxes(mask: Tensor, boxes: Tensor) -> Tensor:
    """Estimate the fraction of each (B, N, 4) box, in -1 to 1, that the (B, H, W) `mask` covers."""
    offsets = torch.stack(torch.broadcast_tensors(*compute_pixel_coordinates(DEPTH_PROBE_GRID_SIZE, mask.device)), -1)
    points = boxes[:, :, None, :2].lerp(boxes[:, :, None, 2:], (offsets.view(-1, 2) + 1) / 2)
    return functional.grid_sample(mask[:, None].float(), points, align_corners=False)[:, 0].mean(-1)


def assemble_mosaics(tiles: MixedBatch) -> MixedBatch:
    """Combine 4 M samples into M of twice the width and height, which makes objects small."""

    def tile_maps(maps: Tensor) -> Tensor:
        top_left, top_right, bottom_left, bottom_right = maps.chunk(4)
        return torch.cat([torch.cat([top_left, top_right], 3), torch.cat([bottom_left, bottom_right], 3)], 2)

    height, width = tiles.images.shape[2:]
    quadrant_boxes = tiles.boxes.clone().chunk(4)
    for index, boxes in enumerate(quadrant_boxes):
        boxes[..., 0::2] += index % 2 * width
        boxes[..., 1::2] += index // 2 * height
    return MixedBatch(
        tile_maps(tiles.images),
        torch.cat(quadrant_boxes, 1),
        torch.cat(tiles.class_scores.chunk(4), 1),
        *map(tile_maps, (tiles.is_known, tiles.features, tiles.feature_mask)),
    )


def concatenate_batches(batches: Sequence[MixedBatch], box_count: int) -> MixedBatch:
    """Join batches of one image size. Each sample is padded or cut to its `box_count` highest-scoring boxes."""
    resized = []
    for batch in batches:
        padding = (0, 0, 0, max(box_count - batch.boxes.shape[1], 0))
        boxes, class_scores = (functional.pad(values, padding) for values in (batch.boxes, batch.class_scores))
        order = class_scores.amax(-1).topk(box_count).indices[..., None]
        resized.append(
            batch._replace(boxes=boxes.take_along_dim(order, 1), class_scores=class_scores.take_along_dim(order, 1))
        )
    return MixedBatch(*map(torch.cat, zip(*resized, strict=True)))
