"""An mmdetection checkpoint, such as the paper's or a COCO model, loaded as a bundle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, compute_sha256
from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.labels import PAPER_CLASSES
from yonod_ros.core.model_spec import PAPER_ENCODING, Architecture, ArchitectureType, ModelSpec
from yonod_ros.core.validation import String, parse_value
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.weight_integrity import validate_weights
from yonod_ros.modeling.mask_rcnn.weight_conversion import convert_from_mmdet, detect_backbone
from yonod_ros.modeling.safe_loading import load_checkpoint_safely

PAPER_INPUT_SIZE = (1333, 800)
PAPER_WIDTH = 256
SCORE_THRESHOLD = 0.3  # what mmdet shows


class MmdetCheckpoint(Bundle):
    """Its spec is that of the paper's model. `get_weights` checks that the tensors fit it."""

    def get_weights(self) -> dict[str, Tensor]:
        with annotate_file_errors(self.path):
            return convert_from_mmdet(self.state_dict)


def read_mmdet_checkpoint(path: Path, checkpoint_labels: str) -> MmdetCheckpoint:
    """Read the checkpoint `path`. `checkpoint_labels` (coco or paper) names its classes if it does not."""
    with annotate_file_errors(path):
        file_bytes = path.read_bytes()
        checkpoint = load_checkpoint_safely(file_bytes)
        state = checkpoint.get("state_dict", checkpoint) if isinstance(checkpoint, Mapping) else None
        if not (isinstance(state, Mapping) and state and all(isinstance(value, Tensor) for value in state.values())):
            raise InputError("not an mmdetection checkpoint: it has no state_dict. A bundle is named by its directory")
        state = {str(name).removeprefix("module."): value for name, value in state.items()}
        validate_weights({name: value.detach().float().numpy() for name, value in state.items()})
        labels = _read_labels(checkpoint.get("meta")) or _get_label_set(checkpoint_labels)
        spec = ModelSpec(
            Architecture(detect_backbone(state), PAPER_WIDTH, ArchitectureType.MASK_RCNN),
            labels,
            PAPER_INPUT_SIZE,
            PAPER_ENCODING,
            SCORE_THRESHOLD,
            modalities=INPUT_MODALITIES if labels == PAPER_CLASSES else (Modality.RGB,),
            masks=any(".mask_head." in name for name in state),
        )
    return MmdetCheckpoint(path.resolve(), spec, state, compute_sha256(file_bytes))


def _read_labels(meta: Any) -> tuple[str, ...]:
    """mmdet 2 keeps them in `CLASSES`, and mmdet 3 in `dataset_meta`."""
    if not isinstance(meta, Mapping):
        return ()
    dataset = meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), Mapping) else meta
    names = dataset.get("classes") or dataset.get("CLASSES") or ()
    return parse_value(tuple[String, ...], [names] if isinstance(names, str) else names, "its class names")


def _get_label_set(checkpoint_labels: str) -> tuple[str, ...]:
    if checkpoint_labels == "paper":
        return PAPER_CLASSES
    if checkpoint_labels == "coco":
        from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights  # slow to import

        return tuple(name for name in MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][1:] if name != "N/A")
    raise InputError(
        "it does not name its classes, and COCO and the paper both have 80; set checkpoint_labels to coco or paper"
    )
