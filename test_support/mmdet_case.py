"""Seeded weights in mmdetection's format, a seeded image, and the tolerances against mmdet's outputs."""

import dataclasses
import json
import zlib
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from yonod_ros import Frame
from yonod_ros.core.labels import PAPER_CLASSES
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.inference.bundle import save_bundle
from yonod_ros.inference.loading import open_bundle
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions

EXPECTED_PATH = Path(__file__).with_name("mmdet_expected.json")
MAX_BOX_ERROR_PX, MAX_SCORE_ERROR, MAX_MASK_ERROR = 0.05, 1e-3, 0.005
GAINS = {"fc_cls": 1.5, "rpn_reg": 0.1, "rpn_cls": 0.5, "fc_reg": 0.5}  # for a spread of scores, and sane boxes


def list_layer_shapes(depths=(2, 2, 6, 2), classes=80):
    """Return the shape of each layer's weight in mmdet's Mask R-CNN on Swin."""
    shapes = {"backbone.patch_embed.projection": (96, 3, 4, 4), "backbone.patch_embed.norm": (96,)}
    for stage, depth in enumerate(depths):
        width, prefix = 96 << stage, f"backbone.stages.{stage}"
        block = {"norm1": (width,), "attn.w_msa.qkv": (3 * width, width), "attn.w_msa.proj": (width, width)}
        block |= {"norm2": (width,), "ffn.layers.0.0": (4 * width, width), "ffn.layers.1": (width, 4 * width)}
        shapes |= {f"{prefix}.blocks.{index}.{name}": block[name] for index in range(depth) for name in block}
        if stage < 3:
            shapes[f"{prefix}.downsample.norm"] = (4 * width,)
            shapes[f"{prefix}.downsample.reduction"] = (2 * width, 4 * width)
        shapes[f"backbone.norm{stage}"] = (width,)
        shapes[f"neck.lateral_convs.{stage}.conv"] = (256, width, 1, 1)
        shapes[f"neck.fpn_convs.{stage}.conv"] = shapes[f"roi_head.mask_head.convs.{stage}.conv"] = (256, 256, 3, 3)
    return shapes | {
        "rpn_head.rpn_conv": (256, 256, 3, 3),
        "rpn_head.rpn_cls": (3, 256, 1, 1),
        "rpn_head.rpn_reg": (12, 256, 1, 1),
        "roi_head.bbox_head.shared_fcs.0": (1024, 256 * 49),
        "roi_head.bbox_head.shared_fcs.1": (1024, 1024),
        "roi_head.bbox_head.fc_cls": (classes + 1, 1024),
        "roi_head.bbox_head.fc_reg": (4 * classes, 1024),
        "roi_head.mask_head.upsample": (256, 256, 2, 2),
        "roi_head.mask_head.conv_logits": (classes, 256, 1, 1),
    }


def create_seeded_state(depths=(2, 2, 6, 2)):
    def create_noise(name, shape, std):  # RandomState, because only its numbers are the same in every numpy
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        return torch.from_numpy(values).float() * (std * 3**0.5)

    state = {}
    for layer, shape in list_layer_shapes(depths).items():
        std = GAINS.get(layer.rpartition(".")[2], 1) / np.prod(shape[1:]) ** 0.5
        state[f"{layer}.weight"] = (
            create_noise(layer, shape, std) if len(shape) > 1 else 1 + create_noise(layer, shape, 0.1)
        )
        if not layer.endswith("reduction"):
            state[f"{layer}.bias"] = create_noise(f"{layer}.bias", shape[:1], 0.02)
        if layer.endswith("qkv"):
            state[layer.replace("qkv", "relative_position_bias_table")] = create_noise(layer, (169, shape[1] // 32), 1)
            offsets = (torch.arange(7)[:, None] * 13 + torch.arange(7)).flatten()
            state[layer.replace("qkv", "relative_position_index")] = offsets[:, None] + offsets.flip(0)
    return state


def save_checkpoint(path, state, classes=PAPER_CLASSES):
    """Save `state` to `path` as mmdet 2 does."""
    torch.save({"meta": {"mmdet_version": "2.20.0", "CLASSES": classes}, "state_dict": state}, path)
    return path


def create_seeded_frame():
    """Return a wide image, which is fast to process, and whose size makes every stage pad its windows."""
    rng = np.random.RandomState(0)
    image = rng.randint(0, 40, (150, 700, 3))
    for _ in range(40):
        top, left, height, width = rng.randint(0, (140, 680, 90, 160))
        image[top : top + height, left : left + width] += rng.randint(0, 110, 3)
    return Frame(image.clip(0, 255).astype(np.uint8))


def predict_arrays(pipeline, frame, modality):
    """Return the `DetectionArrays` for `frame`. Unlike the instance image, they keep overlapping masks whole."""
    image, letterbox = Encoder(pipeline.detector.bundle.spec.recipe).encode_frame(frame, modality)
    with torch.inference_mode():
        return pipeline.detector.predictor.predict_batch(
            [image], [PostprocessOptions(letterbox, 0, pipeline.detector.create_class_mask(()))]
        )[0]


def compute_differences(actual, expected):
    """For each of `expected`, return the box (pixels), score and mask (fraction) errors of the closest of `actual`."""
    ious = box_iou(*(torch.tensor(arrays.boxes) for arrays in (expected, actual))).numpy()
    nearest = (ious + (expected.classes[:, None] == actual.classes)).argmax(1)
    masks = actual.masks[nearest]
    return np.column_stack(
        [
            np.where(
                actual.classes[nearest] == expected.classes,
                np.abs(actual.boxes[nearest] - expected.boxes).max(1),
                np.inf,
            ),
            np.abs(actual.scores[nearest] - expected.scores),
            (masks ^ expected.masks).sum((1, 2)) / (masks | expected.masks).sum((1, 2)).clip(min=200),
        ]
    )


def is_within_tolerance(errors):
    return (errors <= (MAX_BOX_ERROR_PX, MAX_SCORE_ERROR, MAX_MASK_ERROR)).all(1)


def write_expected_arrays(arrays, count=30):
    from pycocotools import mask as run_lengths

    lines = []
    for label, score, box, mask in zip(*(part[:count] for part in arrays[:4]), strict=True):
        counts = run_lengths.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        lines.append(json.dumps([int(label), round(float(score), 6), box.astype(float).round(3).tolist(), counts]))
    EXPECTED_PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def read_expected_arrays():
    from pycocotools import mask as run_lengths

    classes, scores, boxes, counts = zip(*json.loads(EXPECTED_PATH.read_text()), strict=True)
    masks = [
        run_lengths.decode({"size": create_seeded_frame().size[::-1], "counts": run_length_counts})
        for run_length_counts in counts
    ]
    return DetectionArrays(np.array(classes), np.array(scores), np.array(boxes), np.array(masks, bool))


def save_small_bundle(directory, checkpoint_path):
    """Save the checkpoint at `checkpoint_path` as a bundle with a small input size, which is fast to run."""
    checkpoint = open_bundle(str(checkpoint_path))
    save_bundle(
        directory,
        dataclasses.replace(checkpoint.spec, input_size=(128, 96), score_threshold=0.2),
        checkpoint.get_weights(),
    )
