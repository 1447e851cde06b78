"""The layers in which mmdetection's Mask R-CNN differs from torchvision's."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import roi_align

STRIDES = (4, 8, 16, 32, 64)
ANCHOR_SCALE = 8
ANCHOR_RATIOS = (0.5, 1.0, 2.0)  # height to width
FINEST_BOX_PX = 56  # boxes up to twice this are pooled from the finest level
POOLED_LEVELS = 4


class Anchors(nn.Module):
    """torchvision rounds its anchors, and guesses the strides from the image's size."""

    def forward(self, images: ImageList, features: list[Tensor]) -> list[Tensor]:
        device = features[0].device
        stretch = torch.tensor(ANCHOR_RATIOS, device=device).sqrt()
        corners = torch.stack([-1 / stretch, -stretch, 1 / stretch, stretch], 1) * (ANCHOR_SCALE / 2)
        levels = []
        for stride, level in zip(STRIDES, features, strict=True):
            rows, columns = (torch.arange(length, device=device) for length in level.shape[2:])
            centers = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).repeat(1, 1, 2)
            levels.append((centers[:, :, None] * stride + corners * stride).reshape(-1, 4))
        return [torch.cat(levels)] * len(images.image_sizes)


class AnchorMatcher(Matcher):
    """A box that no anchor fits well gets its best one, but only if that would not count as background."""

    def __init__(self, high: float, low: float) -> None:
        super().__init__(high, low, allow_low_quality_matches=True)

    def set_low_quality_matches_(self, matches: Tensor, all_matches: Tensor, overlaps: Tensor) -> None:
        super().set_low_quality_matches_(matches, all_matches, overlaps[overlaps.amax(1) >= self.low_threshold])


class AlignedPool(nn.Module):
    """RoIAlign from the level that suits each box. torchvision's MultiScaleRoIAlign is half a pixel off."""

    def __init__(self, output_size: int) -> None:
        super().__init__()
        self._output_size = output_size
        self.align = roi_align

    def forward(self, features: dict[str, Tensor], boxes: list[Tensor], _sizes: object = None) -> Tensor:
        rois = torch.cat(
            [functional.pad(image_boxes, (1, 0), value=image_index) for image_index, image_boxes in enumerate(boxes)]
        )
        scales = (rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt()
        levels = (scales / FINEST_BOX_PX + 1e-6).log2().floor().clamp(0, POOLED_LEVELS - 1)
        planes = list(features.values())[:POOLED_LEVELS]
        pooled = rois.new_zeros(len(rois), planes[0].shape[1], self._output_size, self._output_size)
        for level, plane in enumerate(planes):
            level_mask = levels == level
            pooled[level_mask] = self.align(
                plane.float(), rois[level_mask], self._output_size, 1 / STRIDES[level], aligned=True
            )
        return pooled


# torchvision decodes boxes in the precision of the offsets, and half precision would move them by pixels.
class Float32ProposalHead(RPNHead):
    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits, offsets = super().forward(features)
        return [level.float() for level in logits], [level.float() for level in offsets]


class Float32BoxPredictor(FastRCNNPredictor):
    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__(channels, class_count + 1)
        for layer, std in ((self.cls_score, 0.01), (self.bbox_pred, 0.001)):
            nn.init.normal_(layer.weight, std=std)
            nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = super().forward(features)
        return logits.float(), offsets.float()
