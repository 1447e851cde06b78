"""Batches of frames from several cameras."""

from test_support.detections import assert_matching_detections
from test_support.frames import downsample_frame
from yonod_ros import Pipeline
from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.pipeline import PipelineInput, detect_batch


def test_detect_batch_matches_single_frames(pipeline, bedroom_view):
    frames = [bedroom_view.frame, downsample_frame(bedroom_view.frame), render_bedroom_view(40, (320, 180)).frame]
    inputs = [
        PipelineInput(
            Pipeline(sharing=pipeline, score_threshold=threshold, tracking=False), frame, Decision.from_forced(modality)
        )
        for threshold, frame, modality in zip((0.3, 0.5, 0.6), frames, INPUT_MODALITIES, strict=True)
    ]
    pipeline.detector.compile_batch_sizes(3)
    assert list(pipeline.detector.predictor.batch_sizes) == [1, 2]
    for result, (camera_pipeline, frame, decision, *_) in zip(detect_batch(inputs), inputs, strict=True):
        assert_matching_detections(
            result.detections,
            camera_pipeline.detect_objects(frame, decision).detections,
            camera_pipeline.score_threshold,
            0.05,
        )
