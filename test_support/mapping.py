"""Builds maps from the true 2D boxes of simulated views, so that tests of the map need no network."""

import functools
import itertools

from test_support.stream_harness import create_stub_pipeline
from test_support.tours import create_pose
from yonod_ros import Detection, Frame
from yonod_ros.data.simulation.bedroom import LIGHT_POSITION, create_bedroom_camera, create_bedroom_items
from yonod_ros.data.simulation.raycast import render_scene
from yonod_ros.inference.detector import InferenceOutput
from yonod_ros.mapping.object_map import ObjectMap

BEDROOM_VIEW_INDICES = (5, 12, 18, 22, 26, 30, 34, 38, 44, 55)


@functools.cache
def render_bedroom_views(without_labels=()):
    items = [item for item in create_bedroom_items() if item.label not in without_labels]
    return [
        render_scene(items, create_bedroom_camera(index, (240, 180)), LIGHT_POSITION) for index in BEDROOM_VIEW_INDICES
    ]


class MapHarness:
    """Feeds views to `object_map` at 5 Hz, from cameras that detect their true boxes."""

    def __init__(self, object_map=None):
        self.object_map = object_map or ObjectMap("map")
        self._stamps = (1 + index / 5 for index in itertools.count())
        self._get_pipeline = functools.cache(lambda _: create_stub_pipeline(tracking=True, modality="dhs"))

    def add_views(self, views, map_from_world=None, camera_name="", rename_label=str):
        """`rename_label` returns each true label's replacement, or None if that object is not detected."""
        pipeline = self._get_pipeline(camera_name)
        for view in views:
            labels = map(rename_label, view.labels)
            detections = [
                Detection(label, 0.9, tuple(box))
                for label, box in zip(labels, view.boxes.tolist(), strict=True)
                if label
            ]
            pipeline.detector.detect_objects = lambda _, detections=detections: [
                InferenceOutput(detections, None, None, None)
            ]
            pose = create_pose(view.camera) if map_from_world is None else map_from_world @ create_pose(view.camera)
            frame = Frame(None, view.frame.depth, view.frame.intrinsics, stamp=next(self._stamps), pose=pose)
            self.object_map.add_frame(camera_name, frame, pipeline(frame))

    def get_objects(self, label):
        return [item for item in self.object_map.list_confirmed_objects() if item.label == label]

    def list_ids(self):
        return sorted((item.label, item.id) for item in self.object_map.list_confirmed_objects())
