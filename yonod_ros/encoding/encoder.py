"""The encoder that the node, the command line, evaluation and training all use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame, Modality
from yonod_ros.core.geometry.camera import Size, compute_ray_grid
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.arrays import Array, convert_to_numpy
from yonod_ros.encoding.depth_filters import fill_holes, resize_depth
from yonod_ros.encoding.dhs import encode_dhs, encode_shaded_dhs
from yonod_ros.encoding.letterbox import Letterbox
from yonod_ros.encoding.mixing import chessboard_mask, mix_images

type MaskFactory = Callable[[int, int], np.ndarray]  # from height and width to a mask for `mix_images`


class Encoder:
    """Encodes frames by `config`, in NumPy. If `input_size` is None, an image keeps the size of its frame."""

    def __init__(self, config: EncodingConfig, input_size: Size | None = None) -> None:
        self._config = config
        self._input_size = input_size
        self._chessboard: Array = None  # for the last shape

    def encode_frame(
        self, frame: Frame, modality: Modality, create_mask: MaskFactory | None = None
    ) -> tuple[Array, Letterbox]:
        """Return `frame` in `modality` as a (1, H, W, 3) uint8 image, and the letterbox that was applied.

        `create_mask` replaces the chessboard of CPPM, for training.
        """
        if modality is Modality.NONE or not all(frame.size):
            raise InputError(f"there is no usable image to encode: modality={modality}, frame size={frame.size}")
        letterbox = Letterbox(frame.size, self._input_size or frame.size)
        working_letterbox = letterbox if self._config.resize_first else Letterbox(frame.size, frame.size)
        if modality is Modality.RGB:
            image = self._create_rgb_image(frame, working_letterbox)
        elif modality is Modality.DHS:
            image = self._create_dhs_image(frame, working_letterbox)
        else:
            shape = working_letterbox.content_size[::-1]
            mask = self._upload_array(create_mask(*shape)[..., None]) if create_mask else self._get_chessboard(shape)
            rgb = self._create_rgb_image(frame, working_letterbox)
            image = mix_images(rgb, self._create_dhs_image(frame, working_letterbox), mask)
        return letterbox.pad_images(letterbox.resize_images(image)), letterbox

    def encode_depth(self, size: Size, depth: Array, ray_x: Array, ray_y: Array, up: Array) -> Array:
        """Resize `depth` to `size`, fill its holes and encode it; see `encode_dhs` for the tensors' shapes.

        It never synchronizes with the host, so it can be captured as a CUDA graph.
        """
        depth = fill_holes(resize_depth(depth, size), self._config.fill_levels)
        encode = encode_shaded_dhs if self._config.shaded else encode_dhs
        return encode(depth, (ray_x, ray_y), up, self._config.angle_step)

    def _create_rgb_image(self, frame: Frame, letterbox: Letterbox) -> Array:
        if frame.rgb is None:
            raise InputError("the modalities rgb and cppm require a color image, and the frame has none")
        return letterbox.resize_images(self._upload_array(frame.rgb))

    def _create_dhs_image(self, frame: Frame, letterbox: Letterbox) -> Array:
        if frame.depth is None or frame.intrinsics is None:
            raise InputError("the modalities dhs and cppm require a depth image, and the frame has none")
        rays = compute_ray_grid(
            frame.intrinsics.apply_scale(*letterbox.scale), letterbox.content_size, frame.distortion
        )
        up = np.array(frame.up or HORIZONTAL_CAMERA_UP, np.float32)
        return self.encode_depth(letterbox.content_size, *map(self._upload_array, (frame.depth, *rays, up)))

    def _get_chessboard(self, shape: tuple[int, int]) -> Array:
        if (mask := self._chessboard) is None or tuple(mask.shape[1:3]) != shape:
            squares = chessboard_mask(*shape, self._config.patch).astype(np.uint8)
            mask = self._chessboard = self._upload_array(squares[..., None].repeat(3, 2))
        return mask

    def _upload_array(self, array: np.ndarray) -> Array:
        """Return `array` where this encoder computes, with a leading batch dimension."""
        return array[None]


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """An `EncodedImage`: a (1, H, W, 3) uint8 `image`, which leaves its device only on request."""

    image: Array

    def to_numpy(self) -> np.ndarray:
        return convert_to_array(self.image)


def convert_to_array(image: Array) -> np.ndarray:
    """Return the encoded `image`, (1, H, W, 3) uint8 on any device, as an (H, W, 3) array."""
    return convert_to_numpy(image[0])
