"""The object candidates of one camera, or the result of fusing several. Rows are sorted best first."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from yonod_ros.core.files import compute_sha256
from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Modality
from yonod_ros.core.geometry.boxes_3d import TILT_STD, swap_horizontal_axes, transform_boxes
from yonod_ros.core.geometry.camera import Size, Vector
from yonod_ros.core.geometry.transforms import compute_gravity_alignment
from yonod_ros.core.result import Box3D, Detection, Result
from yonod_ros.inference.bundle import Bundle
from yonod_ros.pipeline.pipeline import CandidateOptions

MIN_CANDIDATE_SCORE = 0.1  # two uncertain cameras can be confident together
MAX_INSTANCE_COUNT = 32
MAX_LABEL_COUNT = 80  # of a model whose features are shared; with more, a full frame would not fit
BORDER_FEATURE_COUNT = 4
BORDER_FRACTION = 0.05  # of the image
MODEL_ID_BYTES = 8
# What `create_instances` needs from a pipeline.
FUSION_CANDIDATES = CandidateOptions(MIN_CANDIDATE_SCORE, MAX_INSTANCE_COUNT)


@dataclass(frozen=True)
class BoxArrays3D:
    """N labeled 3D boxes, in a frame whose z is up."""

    labels: np.ndarray  # (N,) str
    scores: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 7); see core/geometry/boxes_3d.py
    standard_deviations: np.ndarray  # (N, 4), along a box's axes and of its yaw

    def __len__(self) -> int:
        return len(self.scores)

    def select_rows(self, selection: np.ndarray | slice) -> "BoxArrays3D":
        return BoxArrays3D(
            self.labels[selection], self.scores[selection], self.boxes[selection], self.standard_deviations[selection]
        )

    def sort_by_score(self) -> "BoxArrays3D":
        return self.select_rows(np.argsort(-self.scores, kind="stable"))

    def to_boxes_3d(self, transform: np.ndarray) -> list[Box3D]:
        """Return the boxes after the (4, 4) `transform`, each with its longer horizontal axis as x."""
        is_wide = self.boxes[:, 4] > self.boxes[:, 3]
        yaws = self.boxes[:, 6] + is_wide * np.pi / 2
        cosine, sine = np.cos(yaws), np.sin(yaws)
        axes = np.zeros((len(self), 3, 3))
        axes[:, 0, 0], axes[:, 0, 1], axes[:, 1, 0], axes[:, 1, 1], axes[:, 2, 2] = cosine, -sine, sine, cosine, 1
        size, deviations = (
            swap_horizontal_axes(extents, is_wide) for extents in (self.boxes[:, 3:6], self.standard_deviations[:, :3])
        )
        deviations = np.column_stack([deviations, np.full((len(self), 2), TILT_STD), self.standard_deviations[:, 3]])
        box_centers = self.boxes[:, :3] @ transform[:3, :3].T + transform[:3, 3]
        return Box3D.from_arrays(box_centers, size, transform[:3, :3] @ axes, deviations)


def concatenate_objects(parts: Sequence[BoxArrays3D]) -> BoxArrays3D:
    columns = zip(*((part.labels, part.scores, part.boxes, part.standard_deviations) for part in parts), strict=True)
    return BoxArrays3D(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Instances:
    """One camera's candidates. They are created in its gravity-aligned frame."""

    objects: BoxArrays3D
    # (N, F): the detector's logit for every label, and how near the box is to each edge of the image. F may be 0
    features: np.ndarray
    modality: Modality
    model_id: bytes
    camera: np.ndarray = field(default_factory=lambda: np.zeros(3, np.float32))  # the camera's position
    age_s: float = 0.0  # how long before the robot's frame they were detected

    def apply_transform(self, transform: np.ndarray) -> "Instances":
        objects = replace(self.objects, boxes=transform_boxes(self.objects.boxes, transform))
        camera = (transform[:3, :3] @ self.camera + transform[:3, 3]).astype(np.float32)
        return replace(self, objects=objects, camera=camera)


def create_instances(result: Result, size: Size, bundle: Bundle) -> Instances:
    """Return the best candidates of `result` that have a 3D box. `size` is that of the image."""
    candidates = [*result.detections, *result.low_score_detections]
    keep_indices = [index for index, detection in enumerate(candidates) if detection.box_3d][:MAX_INSTANCE_COUNT]
    selected = [candidates[index] for index in keep_indices]
    features = np.zeros((len(keep_indices), 0), np.float32)
    if result.logits is not None and len(bundle.spec.labels) <= MAX_LABEL_COUNT:
        margins = np.abs(
            np.array([candidate.box for candidate in selected]).reshape(-1, 4) / (*size, *size) - (0, 0, 1, 1)
        )
        if result.view:  # left, top, right and bottom are those of the upright image
            margins = np.roll(margins, -round(result.view.roll_deg / 90), 1)
        features = np.hstack(
            [result.logits[keep_indices], 4 * (1 - margins / BORDER_FRACTION).clip(0, 1)], dtype=np.float32
        )
    return Instances(convert_to_box_arrays(selected, result.up), features, result.modality, compute_model_id(bundle))


def convert_to_box_arrays(detections: Sequence[Detection], up: Vector | None) -> BoxArrays3D:
    """Return those of `detections` that have a 3D box, in the gravity-aligned frame of the camera with `up`."""
    entries = [(detection.label, detection.score, box) for detection in detections if (box := detection.box_3d)]
    labels, scores, boxes = zip(*entries, strict=True) if entries else ((), (), ())
    centers = np.array([box.center for box in boxes], np.float32).reshape(-1, 3)
    sizes = np.array([box.size for box in boxes], np.float32).reshape(-1, 3)
    x_axes = np.array([box.rotation for box in boxes], np.float32).reshape(-1, 3, 3)[:, :, 0]
    deviations = np.array([box.standard_deviations for box in boxes], np.float32).reshape(-1, 6)
    gravity_from_optical = compute_gravity_alignment(up or HORIZONTAL_CAMERA_UP)
    centers, x_axes = centers @ gravity_from_optical.T, x_axes @ gravity_from_optical.T
    rows = np.column_stack([centers, sizes, np.arctan2(x_axes[:, 1], x_axes[:, 0])])
    return BoxArrays3D(np.array(labels, str), np.array(scores, np.float32), rows, deviations[:, [0, 1, 2, 5]])


def compute_model_id(bundle: Bundle) -> bytes:
    """Return an id that is equal for two bundles whose features have the same meaning."""
    return bytes.fromhex(compute_sha256(f"{bundle.file_digest} {bundle.spec.labels}".encode()))[:MODEL_ID_BYTES]
