"""Selects the reader for a recording."""

from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.recordings.bags import Bag, list_storage_files
from yonod_ros.data.recordings.realsense import RealSenseBag, is_realsense_bag
from yonod_ros.data.recordings.recording import Recording
from yonod_ros.data.recordings.sequences import open_sequence
from yonod_ros.data.simulation.bedroom import DEFAULT_WORLD_FRAME, Bedroom

SIMULATED = "simulated"


def open_recording(source: str, depth_units_per_meter: float = 0.0, world_frame: str = "") -> Recording:
    """Open `source`: the path of a bag or an image sequence, or "simulated".

    `depth_units_per_meter` is the user's setting, if any. Without one, a sequence warns if it must assume its units.
    With `world_frame`, the poses of a sequence or of the simulation are published in TF, in a frame of that name.
    """
    path = expand_user_path(source)
    if not path.exists():
        if source.lower() == SIMULATED:
            return Bedroom(world_frame or DEFAULT_WORLD_FRAME)
        raise InputError(f"{path}: no such file or directory")
    if path.name == "metadata.yaml":
        path = path.parent
    if list_storage_files(path):
        return RealSenseBag(bag) if is_realsense_bag(bag := Bag(path)) else bag
    if path.is_dir() and (sequence := open_sequence(path, depth_units_per_meter)):
        if world_frame:
            sequence.load_poses(world_frame)
        return sequence
    raise InputError(
        f"{path}: not a bag (.mcap, .db3, .bag, or a ROS 2 bag's directory), nor a TUM or 7-Scenes directory"
    )
