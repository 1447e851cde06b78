"""Starts the detector: ros2 launch yonod_ros yonod.launch.py camera:=realsense"""

import re
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

TOPICS = {
    "rgb": "rgb/image",
    "rgb_info": "rgb/camera_info",
    "depth": "depth/image",
    "depth_info": "depth/camera_info",
    "points": "points",
    "imu": "imu",
    "illuminance": "illuminance",
    "tf": "/tf",
    "tf_static": "/tf_static",
}
PARAMETERS = {
    "camera": "A preset: realsense, orbbec, azure_kinect, zed, oak or gazebo",
    "cameras": "Names of several cameras, such as front,rear",
    "target_frame": "The TF frame of the 3D boxes",
    "map_frame": "The fixed TF frame of the object map",
    "map_file": "A file that keeps the object map",
    "model": "auto, yonod-n, yonod-s, or the path of a bundle or an mmdetection checkpoint",
    "modality": "auto, rgb, dhs or cppm",
    "rgb_enabled": "false for privacy",
    "share_instances": "true to publish instances, for a robot to fuse",
    "peers": "Namespaces whose instances to fuse, such as /wall,/door",
    "autostart": "false to leave it to a lifecycle manager",
    "use_sim_time": "true to follow /clock",
}
PRIVACY_NAME = re.compile("rgb|rbg|grb|colou?r|privacy|_enabled", re.IGNORECASE)
BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "0", "1")


def parse_name_list(text: str) -> list[str]:
    """Parse a,b or [a, b] or ['a', 'b']."""
    return re.findall(r"""[^\s,'"\[\]]+""", text)


def create_nodes(context: LaunchContext) -> list[Node]:
    """Pass on only the arguments that the user gave, so that the parameter file keeps its other values."""
    arguments = {name: value for name in (*TOPICS, *PARAMETERS) if (value := context.launch_configurations[name])}
    booleans = {"true": True, "false": False}
    parameters = {name: booleans.get(value.lower(), value) for name, value in arguments.items() if name in PARAMETERS}
    # launch ignores an undeclared argument. One that may be a misspelled privacy switch is passed to the node.
    parameters |= {
        name: value
        for name, value in context.launch_configurations.items()
        if name not in arguments and PRIVACY_NAME.search(name) and str(value).lower() in BOOLEAN_WORDS
    }
    single_camera_topics = [name for name in arguments if name in TOPICS and not TOPICS[name].startswith("/")]
    if "cameras" in parameters and single_camera_topics:
        raise ValueError(
            f"{single_camera_topics[0]}:= is for one camera; with several, publish under NAME/, or use a preset"
        )
    # ROS cannot pass an empty list, so the node takes "" for one.
    parameters |= {name: parse_name_list(arguments[name]) or "" for name in ("cameras", "peers") if name in arguments}
    file = Path(context.launch_configurations["params_file"]).expanduser()
    if not file.is_file():  # launch_ros would only warn, and start the node with its defaults
        raise FileNotFoundError(f"params_file:={file} is not a file")
    node = Node(
        package="yonod_ros",
        executable="detector_node",
        name="yonod",
        namespace=LaunchConfiguration("namespace"),
        parameters=[file, parameters],
        remappings=[(TOPICS[name], topic) for name, topic in arguments.items() if name in TOPICS],
        output="screen",
    )
    return [node, create_rviz_node(context)] if context.launch_configurations["rviz"].lower() == "true" else [node]


def create_rviz_node(context: LaunchContext) -> Node:
    """With several cameras, it shows the first."""
    arguments = context.launch_configurations
    camera = next(iter(parse_name_list(arguments["cameras"])), "")
    config = PathJoinSubstitution([FindPackageShare("yonod_ros"), "config", "yonod.rviz"])
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=LaunchConfiguration("namespace"),
        arguments=["-d", config, "-f", arguments["fixed_frame"] or arguments["target_frame"] or "camera_link"],
        parameters=[{"use_sim_time": arguments["use_sim_time"].lower() == "true"}],
        remappings=[(TOPICS[name], arguments[name]) for name in ("tf", "tf_static") if arguments[name]]
        + [(topic, f"{camera}/{topic}") for topic in ("markers", "debug/image") if camera],
    )


def generate_launch_description() -> LaunchDescription:
    default_file = PathJoinSubstitution([FindPackageShare("yonod_ros"), "config", "yonod.yaml"])
    descriptions = PARAMETERS | {name: f"The topic for {topic}" for name, topic in TOPICS.items()}
    return LaunchDescription(
        [
            DeclareLaunchArgument("namespace", default_value="", description="Of the node and its relative topics"),
            DeclareLaunchArgument("params_file", default_value=default_file, description="The node's parameter file"),
            DeclareLaunchArgument("rviz", default_value="false", description="true to show the boxes in RViz"),
            DeclareLaunchArgument(
                "fixed_frame", default_value="", description="RViz's; else target_frame or camera_link"
            ),
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in descriptions.items()),
            OpaqueFunction(function=create_nodes),
        ]
    )
