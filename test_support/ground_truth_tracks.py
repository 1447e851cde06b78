"""Runs the tracker over stored detections, and counts how often an object keeps its id."""

from typing import NamedTuple

import numpy as np

from test_support.detections import compute_iou
from yonod_ros import Frame, Modality, Pipeline, Settings
from yonod_ros.data.simulation.bedroom import BEDROOM_RATE_HZ
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.tracking import Tracker

TRACK_TIMEOUT_S = 2.0


class DetectionSequence(NamedTuple):
    frames: list
    detections: list  # of each frame, by modality
    warp_box: object  # warp_box(box, before, after) gives the box's position in another frame, or None


def detect_sequence(pipeline, frames, warp_box):
    pipeline = Pipeline(sharing=pipeline, settings=Settings(tracking=False))
    modalities = (Modality.RGB, Modality.DHS, Modality.CPPM)
    detections = [
        {modality: pipeline.detect_objects(frame, Decision.from_forced(modality)).detections for modality in modalities}
        for frame in frames
    ]
    return DetectionSequence(frames, detections, warp_box)


def create_pose_matrix(rotation, position):
    return np.block([[rotation, np.reshape(position, (3, 1))], [np.eye(4)[3]]])


def convert_to_posed_frames(views):
    """Return simulated `views` as a stream of frames, and the pose of each."""
    frames = [
        Frame(view.frame.rgb, view.frame.depth, view.frame.intrinsics, view.frame.up, 1 + index / BEDROOM_RATE_HZ)
        for index, view in enumerate(views)
    ]
    return frames, [create_pose_matrix(view.camera.rotation, view.camera.position) for view in views]


def create_box_warper(frames, poses):
    """Return a `warp_box` function for a static scene. `poses` transform each optical frame to the world."""

    def warp_box(box, before, after):
        frame, (left, top, right, bottom) = frames[before], box
        box_depth = frame.depth[round(top) : round(bottom), round(left) : round(right)]
        if not box_depth.any():
            return None
        camera, relative = frame.intrinsics.to_matrix(), np.linalg.solve(poses[after], poses[before])
        corners = [(x, y, 1) for x in (left, right) for y in (top, bottom)] @ np.linalg.inv(camera).T
        pixels = (corners * np.median(box_depth[box_depth > 0]) @ relative[:3, :3].T + relative[:3, 3]) @ camera.T
        pixels = (pixels[:, :2] / pixels[:, 2:]).clip(0, frame.size)
        return np.hstack([pixels.min(0), pixels.max(0)])

    return warp_box


def count_kept_ids(sequence, before=Modality.CPPM, after=Modality.DHS, gap=0, step=1, lead=6):
    """Return the number of tracks that keep their id across a change, and of those whose object is detected again.

    The change is tried at every frame. Nothing is detected in `gap` frames after it. Every `step`th frame is used.
    """
    is_kept = []
    for last_index in range(lead * step, len(sequence.frames) - (gap + 1) * step):
        tracker, redetection_index = Tracker(), last_index + (gap + 1) * step
        for index in range(last_index - lead * step, redetection_index + 1, step):
            modality, frame = before if index <= last_index else after, sequence.frames[index]
            rgb, depth = frame.rgb if modality.uses_rgb else None, frame.depth if modality.uses_depth else None
            detections = [] if last_index < index < redetection_index else sequence.detections[index][modality]
            tracked_after = tracker.assign_ids(
                Frame(rgb, depth, frame.intrinsics, stamp=frame.stamp), modality, detections, TRACK_TIMEOUT_S
            )
            if index == last_index:
                tracked_before = tracked_after
        is_kept += _find_continued_tracks(
            tracked_before,
            tracked_after,
            lambda box, last_index=last_index, redetection_index=redetection_index: sequence.warp_box(
                box, last_index, redetection_index
            ),
        )
    return sum(is_kept), len(is_kept)


def _find_continued_tracks(tracked_before, tracked_after, warp_box):
    """Return for each object whether it kept its id. Of two boxes on one object, either may be continued."""
    expected = [(detection, box) for detection in tracked_before if (box := warp_box(detection.box)) is not None]
    is_continued = {}
    for detection, box in expected:
        if overlapping_ids := tuple(other.id for other in tracked_after if compute_iou(other.box, box) >= 0.5):
            duplicate_ids = [
                duplicate.id
                for duplicate, other in expected
                if duplicate is detection or compute_iou(other, box) >= 0.5
            ]
            is_continued[tuple(duplicate_ids)] = any(track_id in overlapping_ids for track_id in duplicate_ids)
    return list(is_continued.values())
