"""Typical object sizes. A camera sees only the near side of an object, and these complete its 3D box."""

from typing import NamedTuple


class SizePrior(NamedTuple):
    """In meters."""

    length: float  # the longer side on the ground
    width: float
    height: float
    stands_on_floor: bool = True


# Keys are normalized labels. Any other class gets the box of its visible points.
CLASS_SIZE_PRIORS = {
    "bathtub": SizePrior(1.5, 0.75, 0.5),
    "bed": SizePrior(2.05, 1.5, 1.0),
    "bench": SizePrior(1.3, 0.45, 0.5),
    "bookshelf": SizePrior(1.0, 0.35, 1.7),
    "chair": SizePrior(0.55, 0.52, 0.88),
    "coffee_table": SizePrior(1.05, 0.6, 0.45),
    "cpu": SizePrior(0.45, 0.2, 0.42, False),
    "desk": SizePrior(1.35, 0.7, 0.75),
    "dresser": SizePrior(1.1, 0.5, 1.1),
    "fridge": SizePrior(0.75, 0.7, 1.7),
    "garbage_bin": SizePrior(0.36, 0.32, 0.5),
    "kitchen_counter": SizePrior(1.6, 0.62, 0.9, False),
    "lamp": SizePrior(0.33, 0.33, 0.55, False),
    "microwave": SizePrior(0.52, 0.38, 0.3, False),
    "monitor": SizePrior(0.52, 0.15, 0.42, False),
    "night_stand": SizePrior(0.55, 0.45, 0.62),
    "ottoman": SizePrior(0.7, 0.55, 0.45),
    "oven": SizePrior(0.7, 0.62, 0.9, False),
    "person": SizePrior(0.5, 0.35, 1.7, False),
    "pillow": SizePrior(0.6, 0.35, 0.3, False),
    "printer": SizePrior(0.48, 0.42, 0.32, False),
    "sink": SizePrior(0.55, 0.45, 0.22, False),
    "sofa": SizePrior(1.9, 0.9, 0.85),
    "stool": SizePrior(0.4, 0.4, 0.6),
    "table": SizePrior(1.25, 0.8, 0.74),
    "toilet": SizePrior(0.7, 0.42, 0.75),
}
