"""Conversions between rotation matrices and quaternions (x, y, z, w). SciPy would add a quarter to the installation."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

type Quaternion = tuple[float, float, float, float]


def convert_to_matrix(quaternion: Iterable[float]) -> np.ndarray:
    """Return the (3, 3) rotation of `quaternion`, which need not be normalized.

    Raises:
        ValueError: Its norm is zero or not finite.
    """
    x, y, z, w = map(float, quaternion)
    if not 0 < (norm := math.hypot(x, y, z, w)) < math.inf:
        raise ValueError(f"the quaternion {(x, y, z, w)} is not a rotation")
    cross = np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)]) / norm
    return np.eye(3) + 2 * (w / norm * cross + cross @ cross)


def convert_to_quaternion(rotation: Sequence[Sequence[float]] | np.ndarray) -> Quaternion:
    """Return the unit quaternion of the (3, 3) `rotation`."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.asarray(rotation, float).tolist()
    # Each row is the quaternion times four times one of its components. The largest component is the most exact.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    x, y, z, w = rows[max(range(4), key=lambda index: rows[index][index])]
    norm = math.hypot(x, y, z, w)
    return x / norm, y / norm, z / norm, w / norm
