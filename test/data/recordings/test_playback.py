"""Fault injection."""

import numpy as np
import pytest

from test_support.bags import write_bag
from test_support.messages import create_cloud_message
from yonod_ros.data.recordings.bags import Bag
from yonod_ros.data.recordings.playback import InjectedFaults, iterate_events
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.point_clouds import decode_cloud_color


@pytest.mark.parametrize("field_name", ["rgb", "RGB", "rgba", "RGBA"])
def test_faults_apply_to_cloud_color_in_any_spelling(tmp_path, field_name):
    cloud = create_cloud_message(np.ones((4, 4, 3)), np.full((4, 4, 3), 200, np.uint8))
    cloud.fields[-1].name = field_name
    bag = Bag(write_bag(tmp_path / "bag", [("/points", 1.0, cloud)]))

    def replay_color(**faults):
        [event] = iterate_events(bag, {InputTopic.POINTS: "/points"}, InjectedFaults(**faults))
        return decode_cloud_color(event.message)

    assert (replay_color() == 200).all()
    assert (replay_color(dark=((0, 1),), light=0.1) == 20).all()
    assert replay_color(no_rgb=((0, 1),)) is None
