"""One node with several cameras, and its 3D outputs, on real DDS."""

import math
import time
from contextlib import closing

from visualization_msgs.msg import Marker

from test_support.frames import dim_image, downsample_frame
from test_support.live_node import CAMERA_INPUTS, LiveNode, parse_detection_array
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_header_at
from yonod_ros import Frame
from yonod_ros.data.simulation.raycast import compute_item_bounds
from yonod_ros.messages.input_topics import MESSAGE_TYPES, InputTopic
from yonod_ros.messages.types import DETECTIONS, DETECTIONS_3D, TRANSFORMS, get_timestamp
from yonod_ros.messages.typestore import create_tf_message


def test_each_camera_has_separate_topics_modality_tracks_and_diagnostics(bedroom_view):
    day = downsample_frame(bedroom_view.frame)
    frame_by_camera = {"front": day, "rear": Frame(dim_image(day.rgb), day.depth, day.intrinsics)}
    arguments = ("-p", "cameras:=[front,rear,dead]", "-p", "front.target_frame:=odom", "-r", "rear/rgb/image:=behind")
    with closing(LiveNode(*arguments, rate_hz=10)) as node:
        statuses = {}
        node.on_status = lambda status: statuses.update({status["name"].rpartition(" ")[2]: status})
        detections_2d = {name: node.subscribe_topic(f"{name}/detections", DETECTIONS) for name in frame_by_camera}
        detections_3d = {name: node.subscribe_topic(f"{name}/detections_3d", DETECTIONS_3D) for name in frame_by_camera}
        markers = node.subscribe_topic("front/markers", "visualization_msgs/msg/MarkerArray")
        topics = {
            (name, input_topic): f"{name}/{input_topic}" for name in frame_by_camera for input_topic in CAMERA_INPUTS
        }
        topics["rear", InputTopic.RGB] = "behind"
        for (_, input_topic), topic in topics.items():
            node.advertise_topic(topic, MESSAGE_TYPES[input_topic][0])
        node.advertise_topic(InputTopic.TF_STATIC, TRANSFORMS)
        node.publish_message(
            InputTopic.TF_STATIC,
            create_tf_message(
                create_header_at(0, "odom"), COLOR_FRAME_ID, bedroom_view.camera.rotation, bedroom_view.camera.position
            ),
        )
        node.set_message_source(
            lambda stamp: {
                topics[name, input_topic]: message
                for name, frame in dict(frame_by_camera).items()
                for input_topic, message in create_camera_messages(frame, stamp).items()
            }
        )

        def wait_for_modalities(**modalities):
            node.assert_eventually(
                lambda: modalities == {name: status["modality"] for name, status in statuses.items()}, modalities
            )

        wait_for_modalities(front="cppm", rear="dhs", dead="none")
        assert statuses["rear"]["reason"] == "dark"
        assert "dead/rgb/image" in statuses["dead"]["message"]
        node.assert_eventually(lambda: all(detections_3d.values()) and markers, "3D boxes")
        boxes = detections_3d["front"][-1]
        assert (boxes.header.frame_id, detections_3d["rear"][-1].header.frame_id) == ("odom", COLOR_FRAME_ID)
        bed = next(detection for detection in boxes.detections if detection.results[0].hypothesis.class_id == "bed")
        center = bed.bbox.center.position
        true_center = compute_item_bounds(bedroom_view.items[bedroom_view.labels.index("bed")])[0]
        assert math.dist((center.x, center.y, center.z), true_center) < 0.35
        last_markers = markers[-1].markers
        assert (last_markers[0].action, len(last_markers[1].points), last_markers[1].header.frame_id) == (
            Marker.DELETEALL,
            24,
            "odom",
        )
        assert f"bed#{bed.id}" in [marker.text for marker in last_markers]

        assert not node.set_parameters(**{"rear.modality": "sonar"}).successful
        frame_by_camera["front"] = frame_by_camera["rear"]
        assert node.set_parameters(**{"rear.modality": "rgb"}).successful
        wait_for_modalities(front="dhs", rear="rgb", dead="none")
        start_time = time.time()
        node.assert_eventually(
            lambda: get_timestamp(detections_2d["front"][-1].header) > start_time, "a frame by night"
        )
        assert bed.id in [
            detection.id for detection in parse_detection_array(detections_2d["front"][-1]) if detection.label == "bed"
        ]
        del frame_by_camera["front"]
        wait_for_modalities(front="none", rear="rgb", dead="none")
        result_count = len(detections_2d["rear"])
        node.assert_eventually(lambda: len(detections_2d["rear"]) > result_count + 3, "the rear going on alone")
    assert "Traceback" not in node.log
