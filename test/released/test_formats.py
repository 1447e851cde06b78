"""Files and messages that the released version wrote must give the same results.

fixtures/bundle, instances.bin and expected.json were made at commit c329d16, with torch 2.14. The model was trained on
fixtures/training_run/dataset, and then given to `yonod export --calibrate` and `yonod train fusion`. The payload and
the expected values are its outputs on that dataset's first frame.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from test_support.detections import assert_matching_detections
from yonod_ros import Detection, Pipeline
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.fusion.learned_fusion import compile_learned_fusion
from yonod_ros.fusion.payload import deserialize_payload, serialize_payload
from yonod_ros.inference.bundle import read_bundle

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture(scope="module")
def dataset():
    return open_dataset(FIXTURES / "training_run/dataset", ["train"])


def test_bundle_digest_is_unchanged():
    assert read_bundle(FIXTURES / "bundle").digest == EXPECTED["bundle_digest"]


def test_dataset_digest_is_unchanged(dataset):
    assert dataset.digest == EXPECTED["dataset_digest"]
    records = [  # as SUN RGB-D's readers give intrinsics, and with 0, 1 and 2 annotations
        replace(record, intrinsics=Intrinsics(*record.intrinsics), annotations=record.annotations[:index])
        for index, record in enumerate(dataset.records)
    ]
    assert replace(dataset, records=records).digest == EXPECTED["dataset_digest_with_named_intrinsics"]


@pytest.mark.parametrize(("backend", "precision", "tolerance"), [("torch", "fp32", 0.005), ("openvino", "int8", 0.1)])
def test_bundle_gives_recorded_detections(dataset, backend, precision, tolerance):
    pipeline = Pipeline(model=FIXTURES / "bundle", backend=backend, precision=precision)
    assert len(pipeline.detector.bundle.int8_ranges) == EXPECTED["int8_layer_count"]
    for modality, rows in EXPECTED["detections"].items():
        pipeline.configure(modality=modality)
        expected = [Detection(row["label"], row["score"], row["box"]) for row in rows]
        assert_matching_detections(pipeline(dataset[0].frame).detections, expected, pipeline.score_threshold, tolerance)


def test_payload_is_read_whole_and_written_identically():
    payload, expected = (FIXTURES / "instances.bin").read_bytes(), EXPECTED["instances"]
    message = deserialize_payload(payload)
    objects = message.instances.objects
    assert (message.stamp, message.frame_id, message.instances.modality) == (1234.5, "wall_optical_frame", "cppm")
    assert objects.labels.tolist() == expected["labels"] != []
    actual = vars(objects) | {"features": message.instances.features, "pose": message.pose}
    for name in expected.keys() - {"labels"}:
        assert actual[name] == pytest.approx(np.array(expected[name]), abs=1e-4), name
    assert serialize_payload(message) == payload


def test_fusion_weights_give_recorded_result_for_payload():
    instances = deserialize_payload((FIXTURES / "instances.bin").read_bytes()).instances
    learned_fusion = compile_learned_fusion(read_bundle(FIXTURES / "bundle"))
    assert learned_fusion.supports_instances(instances)
    fused = learned_fusion.fuse_views([instances, instances])
    assert fused.scores == pytest.approx(np.array(EXPECTED["fused"]["scores"]), abs=1e-3)
    assert fused.boxes == pytest.approx(np.array(EXPECTED["fused"]["boxes"]), abs=1e-3)
