"""Tracking of the shipped model's detections on a moving camera."""

import pytest

from test_support.ground_truth_tracks import convert_to_posed_frames, count_kept_ids, create_box_warper, detect_sequence
from yonod_ros import Modality
from yonod_ros.data.simulation.bedroom import render_bedroom_view


@pytest.fixture(scope="module")
def camera_sweep(_loaded_pipeline):
    frames, poses = convert_to_posed_frames(
        [render_bedroom_view(view_index, (384, 288)) for view_index in range(14, 38)]
    )
    return detect_sequence(_loaded_pipeline, frames, create_box_warper(frames, poses))


@pytest.mark.parametrize("before", [Modality.CPPM, Modality.RGB])
def test_ids_survive_switch_to_dhs_on_moving_camera(camera_sweep, before):
    kept_count, redetected_count = count_kept_ids(camera_sweep, before)
    assert kept_count >= 0.95 * redetected_count > 50
