"""The interface that the dense network and Mask R-CNN share, and the selection between them."""

from typing import TYPE_CHECKING, Protocol

from yonod_ros.core.extras import require_package
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import ArchitectureType, ModelSpec
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.dense import DenseArchitecture
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.networks import load_weights
from yonod_ros.inference.predictor import Predictor
from yonod_ros.inference.runtimes.base import Runtime

if TYPE_CHECKING:
    from torch import nn


class DetectorArchitecture(Protocol):
    # True if all frames are letterboxed to one input size. The whole network can then be compiled, and run in int8.
    has_fixed_input_size: bool

    def build_network(self, spec: ModelSpec, pretrained_backbone: bool = False) -> "nn.Module":
        """Return a new network for `spec`."""

    def get_encoded_size(self, spec: ModelSpec) -> Size | None:
        """Return the size that the encoder letterboxes frames to, or None if they keep their size."""

    def list_export_targets(self, bundle: Bundle, frame_size: Size, camera_count: int) -> list[ExportTarget]:
        """Return what must be compiled for `camera_count` cameras of `frame_size`. The first is for a single frame."""

    def save_graph(self, bundle: Bundle) -> None:
        """Add to the directory of `bundle` what an installation without torch needs, if it can run the network."""

    def create_predictor(self, bundle: Bundle, runtime: Runtime) -> Predictor:
        """Compile `bundle` on `runtime`."""


def get_architecture(spec: ModelSpec) -> DetectorArchitecture:
    if spec.architecture.kind is ArchitectureType.DENSE:
        return DenseArchitecture()
    require_package("torch", "paper")
    from yonod_ros.inference.mask_rcnn import MaskRcnnArchitecture

    return MaskRcnnArchitecture()


def load_network(bundle: Bundle) -> "nn.Module":
    """Return the network of `bundle`, with its weights, in float32 and evaluation mode."""
    return load_weights(bundle, get_architecture(bundle.spec).build_network)
