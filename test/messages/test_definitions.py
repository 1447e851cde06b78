"""The message definitions that replay writes without ROS."""

import pytest

from yonod_ros.messages.typestore import load_typestore

# Of vision_msgs 4.1 and tf2_msgs as released. A hash covers every nested type.
UPSTREAM_HASHES = {
    "vision_msgs/msg/Detection2DArray": "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "vision_msgs/msg/Detection3DArray": "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
    "vision_msgs/msg/LabelInfo": "3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
    "vision_msgs/msg/VisionInfo": "95d3116a17484ad91c9a2686e1d54890bbfc3ff6c6a2de137738c4950d45d284",
    "tf2_msgs/msg/TFMessage": "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
}


@pytest.mark.parametrize("name", UPSTREAM_HASHES)
def test_definitions_have_upstream_type_hashes(name):
    assert load_typestore().hash_rihs01(name) == f"RIHS01_{UPSTREAM_HASHES[name]}"
