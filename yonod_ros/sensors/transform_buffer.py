"""A TF buffer that works without ROS. A lookup never blocks."""

import bisect
import math
from dataclasses import dataclass, field

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.quaternions import convert_to_matrix
from yonod_ros.messages.types import Message, get_frame_id, get_timestamp

HISTORY_S = 10.0
MAX_POSES = 4000  # per link
MAX_LINKS = 2000
MAX_EXTRAPOLATION_S = 0.1  # beyond a link's newest or oldest pose
MIN_TIME_JUMP_S = 1.0
STAMP_EPSILON_S = 1e-3

type Pose = tuple[float, ...]  # x, y, z, then the quaternion's x, y, z, w


@dataclass
class _Link:
    parent: str
    static: np.ndarray | None = None
    stamps: list[float] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)

    def add_pose(self, stamp: float, pose: Pose) -> None:
        if self.stamps and stamp < self.stamps[-1] - MIN_TIME_JUMP_S:
            self.stamps, self.poses = [], []
        index = bisect.bisect(self.stamps, stamp)
        self.stamps.insert(index, stamp)
        self.poses.insert(index, pose)
        expired_count = max(bisect.bisect(self.stamps, stamp - HISTORY_S), len(self.stamps) - MAX_POSES)
        del self.stamps[:expired_count], self.poses[:expired_count]

    def interpolate_transform(self, stamp: float | None) -> np.ndarray | None:
        if self.static is not None:
            return self.static
        if stamp is None:
            return _convert_pose_to_matrix(np.array(self.poses[-1]))
        if not self.stamps[0] - MAX_EXTRAPOLATION_S <= stamp <= self.stamps[-1] + MAX_EXTRAPOLATION_S:
            return None
        index = bisect.bisect(self.stamps, stamp)
        if index in (0, len(self.stamps)):
            return _convert_pose_to_matrix(np.array(self.poses[max(index - 1, 0)]))
        before, after = np.array(self.poses[index - 1 : index + 1])
        if before[3:] @ after[3:] < 0:  # q and -q are the same rotation; interpolate along the shorter arc
            after[3:] *= -1
        fraction = (stamp - self.stamps[index - 1]) / (self.stamps[index] - self.stamps[index - 1])
        return _convert_pose_to_matrix(before + fraction * (after - before))


class TransformBuffer:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add_message(self, message: Message, is_static: bool) -> None:
        """Add the tf2_msgs/TFMessage `message`. Its valid transforms are kept even if an invalid one raises."""
        error_message = None
        for stamped in message.transforms:
            child, parent = stamped.child_frame_id.lstrip("/"), get_frame_id(stamped.header)
            translation, rotation = stamped.transform.translation, stamped.transform.rotation
            pose = (translation.x, translation.y, translation.z, rotation.x, rotation.y, rotation.z, rotation.w)
            if not (math.hypot(*pose[:3]) < 1e9 and 0.9 < math.hypot(*pose[3:]) < 1.1):
                error_message = (
                    f"the transform from '{parent}' to '{child}' is not finite, or its quaternion is not of length 1"
                )
            elif child not in self._links and len(self._links) >= MAX_LINKS:
                error_message = f"TF has more than {MAX_LINKS} frames; new ones are ignored"
            elif is_static:
                self._links[child] = _Link(parent, _convert_pose_to_matrix(np.array(pose)))
            else:
                link = self._links.get(child)
                if link is None or link.parent != parent or link.static is not None:
                    link = self._links[child] = _Link(parent)
                link.add_pose(get_timestamp(stamped.header) or 0.0, pose)
        if error_message:
            raise InputError(error_message)

    def lookup_transform(
        self, target: str, source: str, stamp: float | None, source_stamp: float | None = None
    ) -> np.ndarray | None:
        """Return the (4, 4) transform of points from the frame `source` to `target`, or None if it is unknown.

        Args:
            stamp: The time in seconds, or None for the latest.
            source_stamp: The time at which the points were observed, if it differs. They are fixed in the frames'
                common ancestor.
        """
        if (paths := self._find_paths(target, source)) is None:
            return None
        to_root = []
        for path, lookup_stamp in zip(paths, (stamp, source_stamp or stamp), strict=True):
            matrix = np.eye(4)
            for link in path:
                if (step := link.interpolate_transform(lookup_stamp)) is None:
                    return None
                matrix = step @ matrix
            to_root.append(matrix)
        return np.linalg.solve(to_root[0], to_root[1])

    def is_static(self, target: str, source: str) -> bool:
        """Return whether only static links connect the frames `target` and `source`."""
        paths = self._find_paths(target, source)
        return paths is not None and all(link.static is not None for path in paths for link in path)

    def is_lagging(self, target: str, source: str, stamp: float) -> bool:
        """Return whether a link between `target` and `source` has not yet been published for `stamp`."""
        links = (link for path in self._find_paths(target, source) or () for link in path)
        return any(link.static is None and link.stamps[-1] < stamp - STAMP_EPSILON_S for link in links)

    def find_root(self, frame: str) -> str:
        return self._list_ancestors(frame)[-1]

    def _find_paths(self, first: str, second: str) -> tuple[list[_Link], list[_Link]] | None:
        """Return the links from each frame up to their nearest common ancestor."""
        first_ancestors, second_ancestors = self._list_ancestors(first), self._list_ancestors(second)
        for depth, frame in enumerate(first_ancestors):
            if frame in second_ancestors:
                second_branch = second_ancestors[: second_ancestors.index(frame)]
                return [self._links[child] for child in first_ancestors[:depth]], [
                    self._links[child] for child in second_branch
                ]
        return None

    def _list_ancestors(self, frame: str) -> list[str]:
        ancestors = [frame]
        while (link := self._links.get(ancestors[-1])) and link.parent not in ancestors:
            ancestors.append(link.parent)
        return ancestors


def _convert_pose_to_matrix(pose: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = convert_to_matrix(pose[3:]), pose[:3]
    return matrix
