"""The environment in which ROS traffic stays on this machine, and large images get through."""

import os

from yonod_ros.core.resources import get_share_directory

REMOTE_DISCOVERY_VARIABLES = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI")


def restrict_ros_to_localhost() -> None:
    """Set the variables for this process and its children. Call it before `rclpy.init`."""
    for name in REMOTE_DISCOVERY_VARIABLES:
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    profile = str(get_share_directory("config") / "fastdds.xml")
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] = profile
