"""The paper's model. `make parity` is the full comparison with mmdet."""

import json
from contextlib import closing

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from test_support.bags import write_bag
from test_support.commands import run_cli
from test_support.frames import downsample_frame
from test_support.live_node import LiveNode, parse_detection_array
from test_support.messages import create_camera_messages
from test_support.mmdet_case import (
    compute_differences,
    create_seeded_frame,
    is_within_tolerance,
    predict_arrays,
    read_expected_arrays,
)
from yonod_ros import Frame, InputError, Modality, Pipeline
from yonod_ros.core.labels import PAPER_CLASSES
from yonod_ros.core.model_spec import PAPER_ENCODING
from yonod_ros.inference.runtimes.openvino_runtime import OpenVinoRuntime
from yonod_ros.messages.types import IMAGE, get_timestamp


def test_outputs_match_recorded_mmdet_outputs(mmdet_checkpoint):
    pipeline, expected = Pipeline(model=mmdet_checkpoint), read_expected_arrays()
    errors = compute_differences(predict_arrays(pipeline, create_seeded_frame(), Modality.RGB), expected)
    assert is_within_tolerance(errors).all(), errors.max(0)
    spec = pipeline.detector.bundle.spec
    assert (spec.labels, spec.recipe, spec.modalities) == (PAPER_CLASSES, PAPER_ENCODING, ("rgb", "dhs", "cppm"))

    pipeline.configure(classes=["printer"], score_threshold=0.45)
    result = pipeline(create_seeded_frame())
    expected_mask = (expected.classes == PAPER_CLASSES.index("printer")) & (expected.scores >= 0.45)
    assert np.array([detection.box for detection in result.detections]) == pytest.approx(
        expected.boxes[expected_mask], abs=0.05
    )
    assert np.count_nonzero((result.masks == 1) ^ expected.masks[expected_mask][0]) <= 1
    pipeline.configure(score_threshold=1)
    assert not pipeline(create_seeded_frame()).masks.any()
    pipeline.configure(masks=False)
    assert pipeline(create_seeded_frame()).masks is None


def test_compiled_backbone_matches_torch_and_failed_build_is_not_repeated(small_mask_rcnn, bedroom_view, monkeypatch):
    compiled, eager = (Pipeline(model=small_mask_rcnn, backend=name) for name in ("openvino", "torch"))
    assert (
        is_within_tolerance(
            compute_differences(
                *(predict_arrays(candidate, bedroom_view.frame, Modality.CPPM) for candidate in (compiled, eager))
            )
        ).mean()
        > 0.95
    )
    builds = []
    monkeypatch.setattr(OpenVinoRuntime, "build_model", lambda *_: builds.append(1) or b"a build that fails")
    for _ in range(2):
        with pytest.raises(InputError, match="openvino fp32 cannot be used at 96x128"):
            compiled(Frame(np.full((64, 48, 3), 99, np.uint8)))
    assert builds == [1]


def test_node_switches_to_mask_rcnn_and_publishes_masks(small_mask_rcnn, bedroom_view):
    frame = downsample_frame(bedroom_view.frame, 4)
    with closing(LiveNode(rate_hz=5)) as node:
        node.advertise_camera()
        masks = node.subscribe_topic("masks", IMAGE)
        node.stream_frame(frame)
        node.wait_for_modality("cppm", "day")
        assert not node.set_parameters(mmdet_config="config.py").successful
        assert not masks
        assert node.set_parameters(model=str(small_mask_rcnn)).successful
        node.assert_eventually(
            lambda: masks and get_timestamp(node.detections[-1].header) >= get_timestamp(masks[0].header), "masks"
        )
    mask_message = masks[0]
    [detections] = [
        parse_detection_array(message) for message in node.detections if message.header == mask_message.header
    ]
    pixels = np.array(mask_message.data).reshape(frame.size[::-1])
    assert (mask_message.encoding, 0 < pixels.max() <= len(detections)) == ("mono8", True)
    for index in np.unique(pixels)[1:]:
        centers, box = np.argwhere(pixels == index)[:, ::-1] + 0.5, detections[index - 1].box
        assert ((centers >= box[:2]) & (centers <= box[2:])).all()


def test_replay_writes_masks(small_mask_rcnn, bedroom_view, tmp_path):
    records = [
        (f"/{input_topic}", 1.0, message)
        for input_topic, message in create_camera_messages(downsample_frame(bedroom_view.frame, 4), 1.0).items()
    ]
    bag_path = write_bag(tmp_path / "bag", records)
    assert run_cli("replay", bag_path, "--model", small_mask_rcnn, "--out", tmp_path / "out") == 0
    with AnyReader([tmp_path / "out/detections"]) as bag:
        [image] = [
            bag.deserialize(message_bytes, topic.msgtype)
            for topic, _, message_bytes in bag.messages()
            if topic.topic == "/masks"
        ]
    assert 0 < image.data.max() <= len(json.loads((tmp_path / "out/detections.jsonl").read_text())["detections"])
