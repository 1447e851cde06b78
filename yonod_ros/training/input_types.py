"""The image types that a model can be trained on: the node's three modalities, and the paper's two random mixes."""

import functools

import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import Modality
from yonod_ros.core.validation import CaseInsensitiveEnum
from yonod_ros.encoding.encoder import MaskFactory
from yonod_ros.encoding.mixing import flood_fill_mask, random_patch_mask

CONNECTION_PROBABILITY_RANGE = (0.1, 0.9)  # the paper draws each source's probability from it
FLOOD_FILL_MASK_COUNT = 128
FLOOD_FILL_MASK_LENGTH = 384


class TrainingInput(CaseInsensitiveEnum):
    RGB = "rgb"
    DHS = "dhs"
    CPPM = "cppm"
    SFFM = "sffm"
    RANDOM_PATCHES = "random_patches"

    @property
    def modality(self) -> Modality:
        """The modality to encode. Every mix is CPPM with another mask."""
        return {"rgb": Modality.RGB, "dhs": Modality.DHS}.get(self.value, Modality.CPPM)

    def create_mask_factory(self, patch_size: int, rng: Generator) -> MaskFactory | None:
        """Return the source of this mix's random masks, or None if it has none. `patch_size` is in pixels."""
        if self is TrainingInput.SFFM:
            return functools.partial(_sample_flood_fill_mask, rng=rng)
        if self is TrainingInput.RANDOM_PATCHES:
            return functools.partial(random_patch_mask, patch=patch_size, rng=rng)
        return None


def _sample_flood_fill_mask(height: int, width: int, rng: Generator) -> np.ndarray:
    """Crop a random window from a mirrored tiling of a cached mask. A flood fill costs more than a whole sample."""
    top, left = rng.integers(2 * FLOOD_FILL_MASK_LENGTH, size=2)
    mask = _get_flood_fill_mask(int(rng.integers(FLOOD_FILL_MASK_COUNT)))
    tiled_mask = np.pad(mask, ((0, top + height), (0, left + width)), "symmetric")
    return tiled_mask[top : top + height, left : left + width]


@functools.cache
def _get_flood_fill_mask(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    rgb_connection, dhs_connection = (rng.uniform(*CONNECTION_PROBABILITY_RANGE) for _ in range(2))
    return flood_fill_mask(FLOOD_FILL_MASK_LENGTH, FLOOD_FILL_MASK_LENGTH, rgb_connection, dhs_connection, rng)
