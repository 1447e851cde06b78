"""The camera presets."""

import pytest

from yonod_ros.messages.camera_presets import load_preset_topics
from yonod_ros.messages.input_topics import InputTopic


@pytest.mark.parametrize("camera", ["RealSense", "orbbec", "azure-kinect", "zed", "oak", "gazebo"])
def test_each_preset_names_both_images_and_camera_infos(camera):
    assert {InputTopic.RGB, InputTopic.RGB_INFO, InputTopic.DEPTH, InputTopic.DEPTH_INFO} <= set(
        load_preset_topics(camera)
    )
