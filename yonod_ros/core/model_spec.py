"""The description of a model apart from its weights: the schema of `model.json`."""

from dataclasses import dataclass

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.validation import Boolean, CaseInsensitiveEnum, Integer, Number, String

FORMAT_VERSION = 1
MIN_INPUT_LENGTH = 32
MAX_INPUT_LENGTH = 4096
MAX_WIDTH = 2048
MAX_FILL_LEVELS = 10
NMS_IOU = 0.5
MAX_DETECTION_COUNT = 100
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class EncodingConfig:
    """How frames are encoded for a model: the `recipe` key. The defaults are the paper's."""

    angle_step: Integer = 1  # rows between the points that give the signed angle
    fill_levels: Integer = 0  # holes are filled up to about 2**fill_levels pixels from their edge
    patch: Integer = 1  # edge length of a chessboard square, in pixels
    resize_first: Boolean = False  # encode at the network's resolution instead of the sensor's
    shaded: Boolean = False  # the S channel is a shading instead of the signed angle

    def __post_init__(self) -> None:
        for name in ("angle_step", "patch"):
            if getattr(self, name) < 1:
                raise InputError(f"recipe.{name} must be at least 1, got {getattr(self, name)}")
        if not 0 <= self.fill_levels <= MAX_FILL_LEVELS:
            raise InputError(f"recipe.fill_levels must be 0 to {MAX_FILL_LEVELS}, got {self.fill_levels}")


PAPER_ENCODING = EncodingConfig()


class ArchitectureType(CaseInsensitiveEnum):
    DENSE = "dense"
    MASK_RCNN = "mask_rcnn"


@dataclass(frozen=True)
class Architecture:
    """The network's type and dimensions: the `architecture` key."""

    backbone: String  # dense: a timm model name. mask_rcnn: swin_t or swin_s
    width: Integer  # channels of the neck and the head
    kind: ArchitectureType = ArchitectureType.DENSE
    partner: String | None = None  # dense: the backbone of a second ensemble member, whose outputs are averaged in
    partner_width: Integer = 128

    def __post_init__(self) -> None:
        for name in ("width", "partner_width"):
            if not 1 <= getattr(self, name) <= MAX_WIDTH:
                raise InputError(f"architecture.{name} must be 1 to {MAX_WIDTH}, got {getattr(self, name)}")
        if self.partner and self.kind is not ArchitectureType.DENSE:
            raise InputError(f"architecture.partner requires kind=dense, got kind={self.kind}")

    def __str__(self) -> str:
        partner = f", with {self.partner}, width {self.partner_width}" if self.partner else ""
        return f"{self.kind} on {self.backbone}, width {self.width}{partner}"


@dataclass(frozen=True)
class ModelSpec:
    """The top level of `model.json`. Field names are its keys."""

    architecture: Architecture
    labels: tuple[String, ...]
    # dense: width and height. mask_rcnn: the limits of the longer and the shorter edge
    input_size: tuple[Integer, Integer]
    recipe: EncodingConfig
    score_threshold: Number
    modalities: tuple[Modality, ...] = INPUT_MODALITIES  # that the model was trained on
    masks: Boolean = False
    format_version: Integer = FORMAT_VERSION

    def __post_init__(self) -> None:
        is_dense = self.architecture.kind is ArchitectureType.DENSE
        multiple = MIN_INPUT_LENGTH if is_dense else 1
        if any(length % multiple or not MIN_INPUT_LENGTH <= length <= MAX_INPUT_LENGTH for length in self.input_size):
            rule = f"multiples of {multiple}" if is_dense else f"from {MIN_INPUT_LENGTH}"
            raise InputError(f"input_size must be {rule} up to {MAX_INPUT_LENGTH}, got {list(self.input_size)}")
        if not is_dense and self.recipe.resize_first:
            raise InputError("recipe.resize_first must be false for mask_rcnn, which resizes after encoding")
        if is_dense and self.masks:
            raise InputError("masks=true requires architecture.kind=mask_rcnn, got dense")
        if not self.labels or len(set(self.labels)) != len(self.labels):
            raise InputError(f"labels must be a non-empty list of unique names, got {list(self.labels)}")
        if not 0 <= self.score_threshold <= 1:
            raise InputError(f"score_threshold must be 0 to 1, got {self.score_threshold}")
        if not self.modalities or Modality.NONE in self.modalities:
            actual = ", ".join(self.modalities)
            raise InputError(f"modalities must be one or more of rgb, dhs and cppm, got [{actual}]")
