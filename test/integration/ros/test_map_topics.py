"""The object map of a node that a lifecycle manager drives, over DDS."""

import json
import math
from contextlib import closing

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from std_srvs.srv import Trigger

from test_support.frames import downsample_frame
from test_support.live_node import LiveNode
from test_support.messages import COLOR_FRAME_ID, create_header_at
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.data.simulation.raycast import compute_item_bounds
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import DETECTIONS_3D, STRING, TRANSFORMS
from yonod_ros.messages.typestore import create_message, create_tf_message
from yonod_ros.ros.publishers import LATCHED_QOS


def list_bed_ids(messages):
    return [
        item.id
        for message in messages[-1:]
        for item in message.detections
        if item.results[0].hypothesis.class_id == "bed"
    ]


def test_query_for_bed_gives_pose_beside_it_and_map_outlasts_restart(bedroom_view, tmp_path):
    path, camera = tmp_path / "map.json", bedroom_view.camera
    with closing(LiveNode("-p", "map_frame:=map", "-p", f"map_file:={path}", "-p", "autostart:=false")) as node:
        objects = node.subscribe_topic("objects", DETECTIONS_3D, LATCHED_QOS)
        markers = node.subscribe_topic("object_markers", "visualization_msgs/msg/MarkerArray", LATCHED_QOS)
        goals = node.subscribe_topic("object_goal", "geometry_msgs/msg/PoseStamped")
        heartbeats = node.subscribe_topic("bond", "bond/msg/Status")
        assert node.change_state(Transition.TRANSITION_CONFIGURE)
        assert node.change_state(Transition.TRANSITION_ACTIVATE)
        node.advertise_camera()
        node.advertise_topic("object_query", STRING)
        node.advertise_topic(InputTopic.TF_STATIC, TRANSFORMS)
        transform = create_tf_message(create_header_at(0, "map"), COLOR_FRAME_ID, camera.rotation, camera.position)
        node.publish_message(InputTopic.TF_STATIC, transform)
        node.stream_frame(downsample_frame(bedroom_view.frame))
        node.assert_within_timeout(
            lambda: list_bed_ids(objects) and markers and markers[-1].markers[1:], "a bed in the map"
        )
        bed_ids = list_bed_ids(objects)
        assert (heartbeats[-1].id, heartbeats[-1].active) == ("yonod", True)

        for query in ("piano", "bed"):
            node.publish_message("object_query", create_message(STRING, data=query))
        node.assert_within_timeout(lambda: goals, "a goal")
        [goal], bed = goals, bedroom_view.items[bedroom_view.labels.index("bed")]
        (center, size), position, orientation = compute_item_bounds(bed), goal.pose.position, goal.pose.orientation
        offset = center - (position.x, position.y, 0)
        assert goal.header.frame_id == "map"
        assert 0.3 < np.linalg.norm((np.abs(offset @ create_yaw_matrix(bed.yaw)) - size / 2)[:2].clip(0)) < 1.3
        assert 2 * math.atan2(orientation.z, orientation.w) == pytest.approx(math.atan2(offset[1], offset[0]), abs=0.25)
        assert "no object has the id or the label 'piano'" in node.log

        node.set_message_source(None)
        assert node.call_service("save_objects", Trigger, Trigger.Request()).success
        assert bed_ids[0] in [item["id"] for item in json.loads(path.read_text())["objects"]]
        for transition in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_CLEANUP):
            assert node.change_state(transition)
        saved_text = path.read_text()
        path.write_text(saved_text[:-20])
        assert not node.change_state(Transition.TRANSITION_CONFIGURE)
        assert path.read_text() == saved_text[:-20]
        path.write_text(saved_text)
        objects.clear()
        assert node.change_state(Transition.TRANSITION_CONFIGURE)
        node.assert_within_timeout(lambda: list_bed_ids(objects) == bed_ids, "the loaded map")
        assert node.call_service("clear_objects", Trigger, Trigger.Request()).success
        node.assert_within_timeout(lambda: not objects[-1].detections, "an empty map")
        assert json.loads(path.read_text())["objects"] == []
