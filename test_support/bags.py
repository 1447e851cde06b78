"""Writes test bags."""

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from test_support.messages import create_camera_messages
from yonod_ros.messages.typestore import load_typestore, serialize_message

BAG_START_S = 1000.0


def write_bag(path, records, storage="mcap", compression=None):
    """Write `records`, each (topic, seconds, message), to `path`. `storage` is mcap, sqlite3 or ros1."""
    if storage == "ros1":
        store = get_typestore(Stores.ROS1_NOETIC)
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        store = load_typestore()
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, seconds, message in records:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            data = serialize_message(message)
            data = load_typestore().cdr_to_ros1(data, message.__msgtype__) if storage == "ros1" else data
            writer.write(connections[topic], round(seconds * 1e9), data)
    return path


def create_bag_records(frame, frame_count=6, prefix="/camera", rate_hz=10):
    """Yield the records of a camera that publishes `frame` under `prefix`, from `BAG_START_S` on."""
    for frame_index in range(frame_count):
        stamp = BAG_START_S + frame_index / rate_hz
        for input_topic, message in create_camera_messages(frame, stamp).items():
            yield f"{prefix}/{input_topic}", stamp + 0.002, message
