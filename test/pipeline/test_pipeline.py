"""The Python interface."""

import numpy as np
import pytest

from test_support.detections import contains_detection, get_ground_truth_box
from test_support.frames import dim_image
from yonod_ros import Frame, InputError, Pipeline
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.pipeline.pipeline import configure_pipelines


@pytest.mark.parametrize("size", [(640, 480), (1280, 720), (480, 640)])
@pytest.mark.parametrize("modality", ["rgb", "dhs", "cppm"])
def test_boxes_are_in_source_pixels(pipeline, modality, size):
    sample = render_bedroom_view(20, size)
    pipeline.configure(modality=modality)
    detections = pipeline(sample.frame).detections
    assert contains_detection(detections, "bed", get_ground_truth_box(sample, "bed"))
    boxes = np.array([detection.box for detection in detections])
    assert (boxes >= 0).all()
    assert (boxes[:, 2:] <= size).all()


def test_stamped_frames_have_history_and_unstamped_frames_do_not(pipeline, bedroom_view):
    def select_modalities(stamps):
        images = (dim_image(bedroom_view.frame.rgb), bedroom_view.frame.rgb, bedroom_view.frame.rgb)
        frames = (
            Frame(rgb, bedroom_view.frame.depth, bedroom_view.frame.intrinsics, stamp=stamp)
            for rgb, stamp in zip(images, stamps, strict=True)
        )
        return [pipeline(frame).modality for frame in frames]

    assert select_modalities([None] * 3) == ["dhs", "cppm", "cppm"]
    assert select_modalities([1.0, 1.1, 2.2]) == ["dhs", "dhs", "cppm"]


def test_modality_follows_available_images(pipeline, bedroom_view):
    rgb, depth, intrinsics = bedroom_view.frame.rgb, bedroom_view.frame.depth, bedroom_view.frame.intrinsics
    assert [pipeline(frame).modality for frame in (Frame(rgb), Frame(None, depth, intrinsics), Frame())] == [
        "rgb",
        "dhs",
        "none",
    ]


def test_array_views_and_read_only_arrays_are_not_modified(pipeline, bedroom_view):
    bgr, depth = bedroom_view.frame.rgb[..., ::-1].copy(), np.asfortranarray(bedroom_view.frame.depth, np.float64)
    depth[0, 0] = np.nan
    bgr.flags.writeable = False
    result = pipeline(Frame(bgr[..., ::-1], depth, bedroom_view.frame.intrinsics))
    assert contains_detection(result.detections, "bed", get_ground_truth_box(bedroom_view, "bed"))
    assert np.isnan(depth[0, 0])


def test_classes_and_score_threshold_filter_detections(pipeline, bedroom_view):
    pipeline.configure(tracking=False)
    all_detections = pipeline(bedroom_view.frame).detections
    pipeline.configure(classes=["Bed", "pillow"])
    assert pipeline(bedroom_view.frame).detections == [
        detection for detection in all_detections if detection.label in ("bed", "pillow")
    ]
    pipeline.configure(classes=[], score_threshold=all_detections[2].score - 1e-6)
    assert pipeline(bedroom_view.frame).detections == all_detections[:3]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [({"classes": ["chiar"]}, "did you mean 'chair'"), ({"model": "yonod-nn"}, "did you mean 'yonod-n'")],
)
def test_rejected_configuration_changes_nothing(pipeline, bedroom_view, overrides, expected_message):
    before = pipeline(bedroom_view.frame)
    with pytest.raises(InputError, match=expected_message):
        pipeline.configure(modality="rgb", **overrides)
    assert pipeline(bedroom_view.frame) == before


def test_configure_pipelines_shares_one_detector_and_is_atomic(pipeline):
    first, second = Pipeline(sharing=pipeline), Pipeline(sharing=pipeline, modality="dhs")
    settings_by_pipeline = {
        camera_pipeline: camera_pipeline.settings.apply_overrides({"backend": "torch"})
        for camera_pipeline in (first, second)
    }
    with pytest.raises(InputError, match="unknown class"):
        configure_pipelines(
            settings_by_pipeline | {second: settings_by_pipeline[second].apply_overrides({"classes": "unicorn"})}
        )
    assert first.detector is second.detector is pipeline.detector
    configure_pipelines(settings_by_pipeline)
    assert first.detector is second.detector is not pipeline.detector
