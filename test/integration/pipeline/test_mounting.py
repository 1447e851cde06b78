"""Cameras that are rolled, or have a wide lens."""

import threading

import numpy as np
import pytest

from test_support.bags import create_bag_records, write_bag
from test_support.detections import compute_iou, contains_detection, get_ground_truth_box
from test_support.frames import downsample_frame, rotate_frame, warp_frame, warp_image
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_header_at
from test_support.stream_harness import StreamHarness
from yonod_ros import Frame, Pipeline
from yonod_ros.core.geometry.transforms import compute_gravity_alignment
from yonod_ros.data.recordings.bags import Bag
from yonod_ros.data.recordings.topic_selection import select_topics
from yonod_ros.data.simulation.random_rooms import render_random_view
from yonod_ros.inference.dense import DensePredictor
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.pipeline.postprocessing import postprocess_frame
from yonod_ros.training.adaptation.rgbd_frames import iterate_rgbd_frames
from yonod_ros.visualization.drawing import create_background


def get_bed(result):
    return next(detection for detection in result.detections if detection.label == "bed")


def rotate_box(box, size, quarter_turns):
    for _ in range(quarter_turns):
        box, size = (size[1] - box[3], box[0], size[1] - box[1], box[2]), size[::-1]
    return box


def remove_up(frame, stamp=None):
    return Frame(frame.rgb, frame.depth, frame.intrinsics, stamp=stamp)


@pytest.mark.parametrize("modality", ["rgb", "dhs", "cppm"])
@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rolled_camera_gives_upright_result_in_its_pixels_and_frame(pipeline, bedroom_view, modality, quarter_turns):
    pipeline.configure(modality=modality)
    frame, turned_frame = bedroom_view.frame, rotate_frame(bedroom_view.frame, quarter_turns)
    expected, actual = pipeline(frame), pipeline(turned_frame)
    assert len(actual.detections) == len(expected.detections) > 3
    rotation = np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], quarter_turns)
    for upright, turned in zip(expected.detections, actual.detections, strict=True):
        assert (turned.label, turned.score) == (upright.label, pytest.approx(upright.score, abs=0.03))
        assert compute_iou(turned.box, rotate_box(upright.box, frame.size, quarter_turns)) > 0.95
    assert get_bed(actual).box_3d.center == pytest.approx(rotation @ get_bed(expected).box_3d.center, abs=0.03)
    assert np.transpose(get_bed(actual).box_3d.rotation)[2] == pytest.approx(turned_frame.up, abs=1e-3)
    background = np.rot90(create_background(turned_frame, actual), quarter_turns)
    assert np.abs(background.astype(int) - create_background(frame, expected)).mean() < 1


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_roll_is_estimated_without_up(pipeline, bedroom_view, quarter_turns):
    frame = rotate_frame(bedroom_view.frame, quarter_turns)
    box = rotate_box(get_ground_truth_box(bedroom_view, "bed"), bedroom_view.frame.size, quarter_turns)
    for stamp in (None, 1.0, 1.1, 2.5):
        result = pipeline(remove_up(frame, stamp))
        assert contains_detection(result.detections, "bed", box)
        assert np.dot(result.up, frame.up) > 0.99


def test_upright_stream_runs_network_once_per_frame(pipeline, bedroom_view, monkeypatch):
    batches, detect_objects = [], pipeline.detector.detect_objects
    monkeypatch.setattr(
        pipeline.detector, "detect_objects", lambda batch: batches.append(batch) or detect_objects(batch)
    )
    results = [pipeline(remove_up(bedroom_view.frame, index / 2)) for index in range(6)]
    assert (len(batches), [result.view for result in results]) == (6, [None] * 6)


@pytest.mark.parametrize("depth", [True, False])
def test_stream_is_turned_by_tf(pipeline, bedroom_view, depth):
    frame = rotate_frame(bedroom_view.frame, 2)
    transform = create_tf_message(create_header_at(0, "base_link"), COLOR_FRAME_ID, compute_gravity_alignment(frame.up))
    messages = {InputTopic.TF_STATIC: transform} | create_camera_messages(frame, 1.0, depth=depth)
    result = StreamHarness(pipeline).send_and_wait(messages).result
    assert result.up_source == "tf"
    assert contains_detection(
        result.detections, "bed", rotate_box(get_ground_truth_box(bedroom_view, "bed"), frame.size, 2)
    )


@pytest.mark.parametrize("has_up", [True, False])
def test_id_lasts_while_wrist_camera_turns(pipeline, bedroom_view, has_up):
    ids = []
    for index, roll_deg in enumerate(range(0, 200, 12)):
        frame = warp_frame(bedroom_view.frame, roll_deg, stamp=index / 10)
        result = pipeline(frame if has_up else remove_up(frame, frame.stamp))
        ids += [detection.id for detection in result.detections if detection.label == "bed"][:1]
    assert len(ids) >= 15
    assert len(set(ids)) == 1


def test_wide_lens_enlarges_center_and_returns_source_boxes(pipeline, bedroom_view):
    pipeline.configure(modality="cppm")
    frame = bedroom_view.frame
    left, top, right, bottom = get_ground_truth_box(bedroom_view, "bed").astype(int)
    mask = np.zeros(frame.depth.shape, np.uint8)
    mask[top:bottom, left:right] = 1
    rows, columns = np.nonzero(warp_image(mask, frame.intrinsics, zoom=0.36))
    result = pipeline(warp_frame(frame, zoom=0.36))
    assert result.view.is_equidistant
    assert compute_iou(get_bed(result).box, (columns.min(), rows.min(), columns.max(), rows.max())) > 0.7


def test_portrait_frame_gets_portrait_input_and_live_stream_does_not_wait_for_it(bedroom_view, monkeypatch):
    frame = downsample_frame(bedroom_view.frame)
    portrait = Frame(frame.rgb[:, 70:250], frame.depth[:, 70:250], frame.intrinsics._replace(cx=90), frame.up)
    pipeline, may_compile, create = Pipeline(), threading.Event(), DensePredictor.create_for_input_size
    monkeypatch.setattr(DensePredictor, "create_for_input_size", lambda *args: may_compile.wait(60) and create(*args))
    live_result = StreamHarness(pipeline).send_and_wait(create_camera_messages(portrait, 1.0)).result
    may_compile.set()
    assert live_result.network_input.to_numpy().shape == (288, 384, 3)
    assert pipeline(portrait).network_input.to_numpy().shape == (384, 288, 3)


def test_masks_return_to_source_pixels(small_mask_rcnn, bedroom_view):
    pipeline, frame = (
        Pipeline(model=str(small_mask_rcnn), modality="rgb", score_threshold=0.05),
        downsample_frame(bedroom_view.frame),
    )
    expected = pipeline(frame).masks
    assert expected.any()
    assert np.array_equal(pipeline(rotate_frame(frame, 1)).masks, np.rot90(expected, -1))


def test_upright_camera_that_looks_down_is_not_turned(pipeline):
    frames = [render_random_view(np.random.default_rng(seed), (320, 240), 60).frame for seed in range(10)]
    assert min(np.dot(pipeline(remove_up(frame)).up, frame.up) for frame in frames) > 0.99


def test_estimated_roll_outlasts_switch_to_color(pipeline, bedroom_view):
    harness, frame = StreamHarness(pipeline), rotate_frame(bedroom_view.frame, 2)
    harness.send_and_wait(create_camera_messages(frame, 1.0))
    pipeline.configure(modality="rgb")
    frame_result = harness.send_and_wait(create_camera_messages(frame, 1.15))
    result = postprocess_frame(harness.stream.create_postprocess_request(frame_result)).result
    assert np.dot(np.transpose(get_bed(result).box_3d.rotation)[2], frame.up) > 0.99


def test_adaptation_gets_upright_frames_without_tf(pipeline, bedroom_view, tmp_path):
    frame = downsample_frame(bedroom_view.frame)
    bag = Bag(write_bag(tmp_path / "bag", create_bag_records(rotate_frame(frame, 2), 3)))
    frames = list(iterate_rgbd_frames(bag, select_topics(bag, {}, {}), pipeline))
    assert [np.array_equal(upright.rgb, frame.rgb) for upright in frames] == [True] * 3
