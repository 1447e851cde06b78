"""Draws detections on images, which are (H, W, 3) uint8 RGB and are modified in place."""

import colorsys
import itertools
import math
import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from yonod_ros.core.frame import Frame, get_image_size
from yonod_ros.core.geometry.camera import Intrinsics, Size
from yonod_ros.core.result import Detection, Result
from yonod_ros.encoding.letterbox import Letterbox

type Color = tuple[int, ...]
FONT = cv2.FONT_HERSHEY_SIMPLEX
_CORNERS = list(itertools.product((-0.5, 0.5), repeat=3))
# (12, 2, 3), of a cube with sides of 1
BOX_EDGES = np.array([pair for pair in itertools.combinations(_CORNERS, 2) if np.abs(np.subtract(*pair)).sum() == 1])
MIN_WIREFRAME_DEPTH_M = 0.1


def create_background(frame: Frame, result: Result) -> np.ndarray:
    """Return an image of `frame` to draw on.

    It shows color only if the detector used color, which preserves privacy.
    """
    if frame.rgb is not None and result.modality.uses_rgb:
        return frame.rgb.copy()
    if result.network_input is not None:
        view = result.view
        image = resize_to_source(result.network_input.to_numpy(), view.camera.size if view else frame.size)
        return view.map_image_to_source(image) if view else image
    return np.zeros((frame.size[1], frame.size[0], 3), np.uint8)


def draw_result(frame: Frame, result: Result, rate_hz: float = 0.0, intrinsics: Intrinsics | None = None) -> np.ndarray:
    """Return an image of `frame` with the masks, boxes, modality and reason of `result`, and any nonzero `rate_hz`.

    With the `intrinsics` of the image, it also shows the 3D boxes.
    """
    image = create_background(frame, result)
    if result.masks is not None:
        _draw_masks(image, result.masks, result.detections)
    for detection in result.detections:
        if intrinsics and (box := detection.box_3d):
            edges = np.multiply(box.rotation, box.size)
            draw_wireframe(image, intrinsics, np.array(box.center), edges, "", get_class_color(detection.label))
    draw_boxes(image, result.detections)
    draw_caption(image, f"{result.modality}: {result.reason}" + (f", {rate_hz:.1f} Hz" if rate_hz else ""))
    return image


def resize_to_source(network_input: np.ndarray, size: Size) -> np.ndarray:
    """Undo the letterbox of `network_input`, (H, W, 3), for a frame of `size`."""
    width, height = Letterbox(size, get_image_size(network_input)).content_size
    # The blur turns a chessboard into an even blend, which resizing would turn into moire.
    return cv2.resize(cv2.GaussianBlur(network_input[:height, :width], (3, 3), 0), size)


def draw_boxes(image: np.ndarray, detections: Sequence[Detection], with_scores: bool = True) -> None:
    """Draw the 2D boxes of `detections` on `image`, with their labels, ids and distances."""
    for detection in reversed(detections):  # the best on top
        left, top, right, bottom = map(round, detection.box)
        color = get_class_color(detection.label)
        thickness = max(1, round(image.shape[1] / 320))
        cv2.rectangle(image, (left, top), (right, bottom), (0, 0, 0), thickness + 2)  # shows on any background
        cv2.rectangle(image, (left, top), (right, bottom), color, thickness)
        words = [detection.label, detection.id and f"#{detection.id}", with_scores and f"{detection.score:.2f}"]
        words.append(detection.box_3d is not None and f"{math.hypot(*detection.box_3d.center):.1f} m")
        draw_text(image, " ".join(str(word) for word in words if word), left, top, (0, 0, 0), color, 0.45)


def draw_wireframe(
    image: np.ndarray, intrinsics: Intrinsics, center: np.ndarray, edges: np.ndarray, text: str, color: Color
) -> None:
    """Draw a 3D box, if all of it is in front of the camera.

    `center` (3,) and the columns of `edges` (3, 3) are in meters, in the optical frame.
    """
    projected = (BOX_EDGES @ edges.T + center) @ intrinsics.to_matrix().T
    if projected[..., 2].min() > MIN_WIREFRAME_DEPTH_M:
        ends = np.rint(projected[..., :2] / projected[..., 2:]).astype(np.int32)
        cv2.polylines(image, list(ends), False, color, 2, cv2.LINE_AA)
        left, top = ends.min((0, 1)).tolist()
        if text:
            draw_text(image, text, left, top, (0, 0, 0), color, 0.55)


def draw_caption(image: np.ndarray, text: str) -> None:
    """Write `text` in the bottom left corner of `image`."""
    draw_text(image, text, 0, image.shape[0], (255, 255, 255), (0, 0, 0), 0.6)


def _draw_masks(image: np.ndarray, masks: np.ndarray, detections: Sequence[Detection]) -> None:
    colors = np.array([(0, 0, 0), *(get_class_color(detection.label) for detection in detections)], np.uint8)
    np.copyto(image, cv2.addWeighted(image, 0.55, colors[masks], 0.45, 0), where=masks[..., None] > 0)


def get_class_color(label: str) -> Color:
    """Return an RGB color that depends only on `label`."""
    hue = zlib.crc32(label.encode()) % 360 / 360
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.55, 1.0))


def draw_text(
    image: np.ndarray, text: str, left: int, bottom: int, text_color: Color, background_color: Color, scale: float
) -> None:
    """Write `text` on `image`, with its corner at `left` and `bottom` if it fits there. `scale` is for 640 columns."""
    scale *= max(image.shape[1] / 640, 0.7)
    thickness = max(1, round(scale * 1.5))
    (width, height), descent = cv2.getTextSize(text, FONT, scale, thickness)
    left, bottom = max(0, min(left, image.shape[1] - width - 6)), max(bottom, height + descent + 4)
    cv2.rectangle(
        image, (left, bottom - height - descent - 4), (left + width + 6, bottom), background_color, cv2.FILLED
    )
    cv2.putText(image, text, (left + 3, bottom - descent - 1), FONT, scale, text_color, thickness, cv2.LINE_AA)
