"""Where the cameras have seen free floor, and where obstacles."""

import math

import numpy as np

from yonod_ros.mapping.observation import FrameObservation

CELL_SIZE_M = 0.1
MAX_CELL_COUNT = 500_000  # 5,000 square meters; the cells that were seen first are discarded first
MAX_RANGE_M = 5.0
FLOOR_BAND_M, OBSTACLE_HEIGHTS_M = 0.12, (0.18, 1.6)
MAX_EVIDENCE = 3  # frames, so that a cell follows a change soon


class FloorGrid:
    """Each cell's evidence is positive if it is free, and negative if it is occupied."""

    def __init__(self) -> None:
        self._evidence_by_cell: dict[complex, int] = {}

    def add_observation(self, observation: FrameObservation, floor_height: float) -> None:
        cloud = observation.cloud
        cloud = cloud[np.linalg.norm(cloud - observation.camera_position, axis=1) < MAX_RANGE_M]
        heights, cells = cloud[:, 2] - floor_height, _compute_cells(cloud[:, :2])
        occupied_cells = set(
            np.unique(cells[(heights > OBSTACLE_HEIGHTS_M[0]) & (heights < OBSTACLE_HEIGHTS_M[1])]).tolist()
        )
        evidence = self._evidence_by_cell
        for cell in occupied_cells:
            evidence[cell] = max(evidence.get(cell, 0) - 2, -MAX_EVIDENCE)
        for cell in set(np.unique(cells[np.abs(heights) < FLOOR_BAND_M]).tolist()) - occupied_cells:
            evidence[cell] = min(evidence.get(cell, 0) + 1, MAX_EVIDENCE)
        if len(evidence) > MAX_CELL_COUNT:
            self._evidence_by_cell = dict(list(evidence.items())[MAX_CELL_COUNT // 10 :])

    def count_cells(self, position: np.ndarray, radius_m: float) -> tuple[int, int]:
        """Return the number of free cells, and of occupied ones, within `radius_m` of `position` (x, y)."""
        steps = np.arange(-math.ceil(radius_m / CELL_SIZE_M), math.ceil(radius_m / CELL_SIZE_M) + 1)
        offsets = (steps + 1j * steps[:, None]).ravel()
        cells = _compute_cells(position[None]) + offsets[np.abs(offsets) * CELL_SIZE_M <= radius_m + 1e-6]
        values = [self._evidence_by_cell.get(cell, 0) for cell in cells.tolist()]
        return sum(value > 0 for value in values), sum(value < 0 for value in values)


def _compute_cells(positions: np.ndarray) -> np.ndarray:
    """Return the cell of each of `positions` (N, 2), as a complex number with integer parts."""
    columns, rows = np.rint(positions / CELL_SIZE_M).T
    return columns + 1j * rows
