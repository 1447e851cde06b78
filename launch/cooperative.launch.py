"""A fixed camera and a robot, as two nodes: ros2 launch yonod_ros cooperative.launch.py camera:=realsense

It is for one computer, such as a simulation. With two, each starts yonod.launch.py: see docs/cooperation.md.
The arguments of yonod.launch.py reach both nodes, except ROBOT_ONLY_ARGUMENTS. `namespace` has no effect.
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.substitutions import FindPackageShare

ARGUMENTS = {
    "wall_namespace": ("wall", "Of the fixed camera's node and its topics"),
    "robot_namespace": ("robot", "Of the robot's node and its topics"),
    "wall_camera": ("", "The fixed camera's preset"),
    "camera": ("", "The robot's preset"),
    "peers": ("", "Namespaces whose instances the robot fuses besides the wall's"),
}
ROBOT_ONLY_ARGUMENTS = (
    "cameras",
    "peers",
    "rviz",
    "rgb",
    "rgb_info",
    "depth",
    "depth_info",
    "points",
    "imu",
    "illuminance",
)


def include_detector(**arguments: object) -> GroupAction:
    """The group keeps one node's arguments from carrying over to the next."""
    source = PathJoinSubstitution([FindPackageShare("yonod_ros"), "launch", "yonod.launch.py"])
    return GroupAction([IncludeLaunchDescription(source, launch_arguments=arguments.items())])


def generate_launch_description() -> LaunchDescription:
    wall, robot, wall_camera = map(LaunchConfiguration, ("wall_namespace", "robot_namespace", "wall_camera"))
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=value, description=text)
                for name, (value, text) in ARGUMENTS.items()
            ),
            include_detector(
                namespace=wall, camera=wall_camera, share_instances="true", **dict.fromkeys(ROBOT_ONLY_ARGUMENTS, "")
            ),
            include_detector(
                namespace=robot, peers=[PathJoinSubstitution(["/", wall]), ",", LaunchConfiguration("peers")]
            ),
        ]
    )
