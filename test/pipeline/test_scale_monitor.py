"""Depth and intrinsics in the wrong units."""

import numpy as np
import pytest

from test_support.frames import convert_to_millimeters
from test_support.messages import create_camera_messages
from test_support.stream_harness import StreamHarness, create_stub_pipeline
from yonod_ros import Frame, Pipeline


def create_frame_with_units(frame, units_per_meter):
    return Frame(frame.rgb, convert_to_millimeters(frame.depth * units_per_meter / 1000), frame.intrinsics, frame.up)


def get_bed_center(result):
    return next(detection for detection in result.detections if detection.label == "bed").box_3d.center


@pytest.mark.parametrize("units_per_meter", [5000, 4000, 100])
def test_wrong_units_are_reported_and_setting_corrects_them(pipeline, bedroom_view, caplog, units_per_meter):
    frame, expected = (
        create_frame_with_units(bedroom_view.frame, units_per_meter),
        get_bed_center(pipeline(bedroom_view.frame)),
    )
    corrected = Pipeline(sharing=pipeline, depth_units_per_metre=units_per_meter)(frame)
    assert get_bed_center(corrected) == pytest.approx(expected, abs=0.05)
    assert not caplog.messages
    pipeline(frame)
    assert "times their usual size" in caplog.text
    assert "depth_units_per_metre" in caplog.text


def test_stream_reports_wrong_units_until_they_are_set(pipeline, bedroom_view):
    frame, harness = create_frame_with_units(bedroom_view.frame, 5000), StreamHarness(pipeline)
    harness.send_and_wait(create_camera_messages(frame, 1.0))
    assert harness.has_warning("--depth-units-per-metre")
    harness = StreamHarness(pipeline, depth_units_per_metre=5000)
    captured_frame = harness.send_and_wait(create_camera_messages(frame, 1.0)).captured_frame
    assert captured_frame.frame.depth == pytest.approx(bedroom_view.frame.depth, abs=1e-3)
    assert not harness.warnings


def test_distant_scene_without_objects_is_reported(caplog):
    create_stub_pipeline()(Frame(None, np.linspace(9, 14, 4800).reshape(60, 80), (60, 60, 40, 30)))
    assert "almost nothing is nearer than 9." in caplog.text


def test_float_millimeters_are_reported_although_they_are_out_of_range(caplog, bedroom_view):
    frame = Frame(None, bedroom_view.frame.depth * 1000, bedroom_view.frame.intrinsics)
    assert create_stub_pipeline()(frame).reason == "no colour, blank depth"
    assert "depth_units_per_metre" in caplog.text
    assert create_stub_pipeline(depth_units_per_metre=1000)(frame).modality == "dhs"


def test_focal_length_in_millimeters_is_reported(caplog, bedroom_view):
    create_stub_pipeline()(Frame(None, bedroom_view.frame.depth, (3.3, 3.3, 320, 240)))
    assert "must be in pixels" in caplog.text
