"""Sampling, geometry and encoding of batches."""

import numpy as np
import pytest
import torch

from yonod_ros.core.frame import Modality
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.training.mixed.augmentation import BatchAugmenter, MixedBatch, assemble_mosaics, concatenate_batches
from yonod_ros.training.mixed.sampling import FrameSampler
from yonod_ros.training.mixed.views import compute_pixel_coordinates, scale_optical_axis, warp_boxes, warp_images

CPU = torch.device("cpu")
SIZE = (96, 64)
CAMERA_HEIGHT_M = 1.5
UP = np.array([0, -0.6, -0.8], np.float32)


def create_floor_arrays(has_depth=True):
    """Return one square image with 4:3 intrinsics: a tilted view of a black floor with a white box on it."""
    intrinsics = np.array([1.6, 1.6 * 4 / 3, 0.05, -0.02], np.float32)
    x, y = (values[0].numpy() for values in compute_pixel_coordinates((80, 80), CPU))
    ray_y = (y - intrinsics[3]) / intrinsics[1] + 0 * x
    color = np.zeros((80, 80, 3), np.uint8)
    color[30:50, 20:44] = 255
    arrays = {
        "color": color,
        "depth": (-CAMERA_HEIGHT_M / (ray_y * UP[1] + UP[2])).astype(np.float16),
        "intrinsics": intrinsics,
        "up": UP,
        "sensors": np.array([True, has_depth]),
        "boxes": np.array([[-0.5, -0.25, 0.1, 0.25]], np.float32),
        "class_scores": np.array([[255, 0]], np.uint8),
        "is_known": np.array([True, False]),
    }
    return {name: array[None] for name, array in arrays.items() if has_depth or name != "depth"}


def sample_floor_views(count, has_depth=True):
    sampler = FrameSampler([create_floor_arrays(has_depth)], [np.ones(1)], CPU)
    return sampler.sample_frames(count, SIZE, (0.9, 1.4), np.random.default_rng(0))


def test_sampler_gives_each_dataset_its_weight_in_every_batch():
    sampler = FrameSampler([create_floor_arrays()] * 3, [np.array([weight]) for weight in (3.0, 0.0, 1.0)], CPU)
    for seed in range(5):
        frames = sampler.sample_frames(8, SIZE, (1, 1), np.random.default_rng(seed))
        assert [len(group["color"]) for group in frames.groups] == [6, 2]


@pytest.mark.parametrize("lens_factor", [1.0, 0.6])
def test_warped_floor_stays_a_plane_perpendicular_to_up(lens_factor):
    frames = sample_floor_views(8)
    depth = warp_images(frames.groups, frames.fields["frame_from_view"], SIZE).depth * lens_factor
    x, y = compute_pixel_coordinates(SIZE, CPU)
    fx, fy = (frames.fields["focal"] * lens_factor)[..., None, None].unbind(1)
    up = scale_optical_axis(frames.fields["up"], torch.full((8,), lens_factor))[..., None, None]
    heights = depth * (x / fx * up[:, 0] + y / fy * up[:, 1] + up[:, 2])
    for view_heights, is_valid in zip(heights, depth > 0, strict=True):
        assert is_valid.float().mean() > 0.5
        assert view_heights[is_valid].std() < 0.01
        assert lens_factor != 1 or view_heights[is_valid].mean() == pytest.approx(-CAMERA_HEIGHT_M, abs=0.01)


def test_warped_boxes_follow_their_pixels():
    frames = sample_floor_views(8)
    color = warp_images(frames.groups, frames.fields["frame_from_view"], SIZE).color
    boxes, is_visible = warp_boxes(frames.fields["boxes"], frames.fields["view_from_frame"], SIZE)
    assert is_visible.all()
    for image, [box] in zip(color, boxes, strict=True):
        rows, columns = torch.nonzero(image[0] > 160).T
        expected = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()
        assert torch.allclose((box + 1) / 2 * torch.tensor(SIZE * 2), expected, atol=2.5)


def test_augmenter_gives_color_to_frames_without_depth():
    torch.manual_seed(0)
    augment = BatchAugmenter(EncodingConfig(), SIZE, [Modality.DHS, Modality.RGB], CPU, use_compiler=False)
    batch = augment(sample_floor_views(12, has_depth=False))
    assert (batch.images.flatten(1).float().mean(1) < 200).all()  # The DHS of missing depth is 255.
    assert batch.class_scores.flatten(1).tolist() == [[1, 0]] * 12


def test_augmenter_drops_boxes_without_valid_depth_from_dhs():
    torch.manual_seed(0)
    frames = sample_floor_views(8)
    frames.groups[0]["depth"][:4] = 0
    batch = BatchAugmenter(EncodingConfig(), SIZE, [Modality.DHS], CPU, use_compiler=False)(frames)
    assert not batch.class_scores[:4].any()
    assert batch.class_scores[4:].any()


def test_augmenter_reads_no_values_from_the_device():
    """The meta device has no values, so an operation that would synchronize with a GPU raises."""
    device = torch.device("meta")
    augment = BatchAugmenter(EncodingConfig(fill_levels=2, shaded=True), SIZE, [Modality.CPPM], device, False)
    batch = concatenate_batches([assemble_mosaics(augment(sample_floor_views(8).to(device)))], box_count=6)
    assert (batch.images.shape, batch.boxes.shape) == ((2, 3, 128, 192), (2, 6, 4))


def test_mosaic_moves_boxes_and_known_labels_with_their_tiles():
    tiles = MixedBatch(
        images=torch.arange(4, dtype=torch.uint8).view(4, 1, 1, 1).expand(4, 3, 16, 32),
        boxes=torch.tensor([2.0, 3, 8, 9]).expand(4, 1, 4),
        class_scores=torch.eye(4)[:, None],
        is_known=torch.eye(4, dtype=torch.bool)[..., None, None].expand(4, 4, 1, 2),
        features=torch.zeros(4, 0, 1, 2),
        feature_mask=torch.zeros(4, 1, 1, 2, dtype=torch.bool),
    )
    mosaic = concatenate_batches([assemble_mosaics(tiles)], box_count=4)
    assert sorted(mosaic.class_scores[0].argmax(1).tolist()) == [0, 1, 2, 3]
    for (left, top, _, _), scores in zip(mosaic.boxes[0].int().tolist(), mosaic.class_scores[0], strict=True):
        assert mosaic.images[0, 0, top, left] == scores.argmax()
        assert mosaic.is_known[0, :, top // 16, left // 16].tolist() == scores.bool().tolist()
