"""Mask R-CNN from torchvision's components, with the paper's settings."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import IMAGENET_MEAN, IMAGENET_STD, MAX_DETECTION_COUNT, NMS_IOU, Architecture
from yonod_ros.modeling.mask_rcnn.mmdet_layers import (
    ANCHOR_RATIOS,
    AlignedPool,
    AnchorMatcher,
    Anchors,
    Float32BoxPredictor,
    Float32ProposalHead,
)
from yonod_ros.modeling.mask_rcnn.resizing import compute_padded_length
from yonod_ros.modeling.mask_rcnn.swin import SWIN_CHANNELS, Swin

type FeatureMaps = dict[str, Tensor]

MIN_SCORE = 0.05
ANCHOR_IOUS = (0.7, 0.3)  # above the first an anchor is an object, and below the second background
BOX_POOL_SIZE, MASK_POOL_SIZE, HIDDEN_SIZE = 7, 14, 1024


def index_feature_maps(planes: Sequence[Tensor]) -> FeatureMaps:
    return OrderedDict((str(level), plane) for level, plane in enumerate(planes))


class BackboneWithFpn(nn.Module):
    """The part of the network that has fixed shapes and can be compiled: from normalized images to the pyramid."""

    def __init__(self, network: "MaskRcnn") -> None:
        super().__init__()
        self.backbone, self.neck = network.backbone, network.neck

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = self.backbone(images.to(next(self.neck.parameters()).dtype))
        return tuple(plane.float() for plane in self.neck(index_feature_maps(levels)).values())


class MaskHead(nn.Module):
    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.pool = AlignedPool(MASK_POOL_SIZE)
        self.head = MaskRCNNHeads(width, [width] * 4, dilation=1)
        self.predictor = MaskRCNNPredictor(width, width, class_count)

    def forward(self, features: FeatureMaps, boxes: Tensor, classes: Tensor) -> Tensor:
        """(N, 28, 28) probabilities, each stretched over its box."""
        logits = self.predictor(self.head(self.pool(features, [boxes])))
        return logits[torch.arange(len(boxes), device=boxes.device), classes].sigmoid()


class MaskRcnn(nn.Module):
    """The mask head is never trained: as in the paper, it is taken from a COCO model and frozen."""

    # Each layer's name, and the number of its output classes that precede the labels.
    CLASS_LAYERS = (
        ("boxes.box_predictor.cls_score", 1),
        ("boxes.box_predictor.bbox_pred", 1),
        ("masks.predictor.mask_fcn_logits", 0),
    )
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, class_count: int, masks: bool, pretrained: bool = False) -> None:
        super().__init__()
        width = architecture.width
        self.backbone = Swin(architecture.backbone, pretrained)
        self.neck = FeaturePyramidNetwork(SWIN_CHANNELS, width, LastLevelMaxPool())
        self.proposer = RegionProposalNetwork(
            Anchors(),
            Float32ProposalHead(width, len(ANCHOR_RATIOS)),
            *ANCHOR_IOUS,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 2000, "testing": 1000},
            post_nms_top_n={"training": 1000, "testing": 1000},
            nms_thresh=0.7,
        )
        self.proposer.proposal_matcher = AnchorMatcher(*ANCHOR_IOUS)
        self.boxes = RoIHeads(
            AlignedPool(BOX_POOL_SIZE),
            TwoMLPHead(width * BOX_POOL_SIZE**2, HIDDEN_SIZE),
            Float32BoxPredictor(HIDDEN_SIZE, class_count),
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.5,
            batch_size_per_image=512,
            positive_fraction=0.25,
            bbox_reg_weights=(10.0, 10.0, 5.0, 5.0),
            score_thresh=MIN_SCORE,
            nms_thresh=NMS_IOU,
            detections_per_img=MAX_DETECTION_COUNT,
        )
        self.masks = MaskHead(width, class_count).requires_grad_(False) if masks else None
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def normalize_images(self, images: Tensor, sizes: list[Size]) -> ImageList:
        """Normalize and pad `images`, (B, 3, H, W) uint8, whose contents start at the top left and have `sizes`."""
        padded = self.mean.new_zeros(len(images), *map(compute_padded_length, images.shape[2:]), 3).permute(0, 3, 1, 2)
        for image, slot, (width, height) in zip(images, padded, sizes, strict=True):
            slot[:, :height, :width] = (image[:, :height, :width] - self.mean) / self.std
        return ImageList(padded, [size[::-1] for size in sizes])

    def detect_objects(self, features: FeatureMaps, image: ImageList) -> tuple[Tensor, Tensor, Tensor]:
        """Return the class indices, scores and boxes in one image, best first."""
        proposals, _ = self.proposer(image, features)
        [detections], _ = self.boxes(features, proposals, image.image_sizes)
        return detections["labels"] - 1, detections["scores"], detections["boxes"]

    def compute_losses(
        self, images: Tensor, sizes: list[Size], boxes: list[Tensor], classes: list[Tensor]
    ) -> dict[str, Tensor]:
        targets = [
            {"boxes": image_boxes, "labels": labels + 1} for image_boxes, labels in zip(boxes, classes, strict=True)
        ]
        padded = self.normalize_images(images, sizes)
        features = self.neck(index_feature_maps(self.backbone(padded.tensors)))
        proposals, proposal_losses = self.proposer(padded, features, targets)
        _, box_losses = self.boxes(features, proposals, padded.image_sizes, targets)
        return {name.removeprefix("loss_"): loss for name, loss in (proposal_losses | box_losses).items()}
