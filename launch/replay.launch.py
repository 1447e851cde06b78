"""Plays a bag to the node on simulated time: ros2 launch yonod_ros replay.launch.py bag:=PATH camera:=realsense"""

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO
from launch.events.process import ProcessIO
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.substitutions import FindPackageShare

ACTIVE = b"active; "  # the node logs it once its model is loaded


def generate_launch_description() -> LaunchDescription:
    command = ["ros2", "bag", "play", LaunchConfiguration("bag"), "--clock", "--rate", LaunchConfiguration("rate")]
    waiting = [ExecuteProcess(cmd=[*command, "--delay", "1"], output="screen", on_exit=Shutdown())]

    def play_once_active(output: ProcessIO) -> ExecuteProcess | None:
        return waiting.pop() if waiting and ACTIVE in output.text else None

    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The bag to play"),
            DeclareLaunchArgument("rate", default_value="1.0", description="Its speed"),
            RegisterEventHandler(OnProcessIO(on_stdout=play_once_active, on_stderr=play_once_active)),
            IncludeLaunchDescription(
                PathJoinSubstitution([FindPackageShare("yonod_ros"), "launch", "yonod.launch.py"]),
                launch_arguments={"use_sim_time": "true"}.items(),
            ),
        ]
    )
