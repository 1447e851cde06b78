"""Scores, compared with pycocotools, and their confidence intervals."""

import numpy as np
import pytest

from test_support.scoring import get_ap_values, score_with_pycocotools
from yonod_ros.core.labels import CLASS_GROUPS, PAPER_CLASSES
from yonod_ros.evaluation.intervals import compute_confidence_intervals, compute_resampled_ap50
from yonod_ros.evaluation.matching import match_predictions
from yonod_ros.evaluation.metrics import compute_scores, match_classes, select_standard_groups


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_pycocotools(seed):
    rng, ids = np.random.default_rng(seed), {"a": 0, "b": 9, "never found": 4, "absent": 5}
    annotations, results = [], []
    for _ in range(120):
        entry = {"image_id": int(rng.integers(8)), "category_id": int(rng.choice([0, 9, 4]))}
        box = rng.uniform(10, 150, 4)
        annotations.append(entry | {"bbox": box.tolist(), "iscrowd": int(rng.random() < 0.1)})
        for _ in range(rng.choice([0, 1, 2, 120], p=[0.2, 0.5, 0.28, 0.02])):
            prediction = {"bbox": (box * rng.normal(1, 0.1, 4)).tolist(), "score": round(rng.random(), 2)}
            results.append(
                entry | prediction | {"category_id": 5 if entry["category_id"] == 4 else entry["category_id"]}
            )
    categories = [{"id": index, "name": name} for name, index in ids.items()]
    ground_truth = {
        "images": [{"id": index} for index in range(9)],
        "categories": categories,
        "annotations": annotations,
    }
    table, curves = compute_scores(ground_truth, results, ids, {"mine": ["A", "never_found", "absent"]})
    assert set(table["classes"]) == {"a", "b", "never found"}
    assert get_ap_values(table["classes"]["b"]) == score_with_pycocotools(ground_truth, results, [9])
    assert get_ap_values(table["groups"]["mine"]) == score_with_pycocotools(ground_truth, results, [0, 4, 5])
    assert get_ap_values(table["groups"]["all"]) == score_with_pycocotools(ground_truth, results, list(ids.values()))
    assert (table["groups"]["mine"]["classes"], table["groups"]["mine"]["of"]) == (2, 3)
    assert 100 * curves["groups"]["all"].mean() == pytest.approx(table["groups"]["all"]["AP50"], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_resampled_ap_matches_dataset_of_resampled_frames(seed):
    rng, annotations, results = np.random.default_rng(seed), [], []
    for _ in range(60):
        entry, box = {"image_id": int(rng.integers(10)), "category_id": 1}, rng.uniform(10, 150, 4)
        annotations.append(entry | {"bbox": box.tolist(), "iscrowd": int(rng.random() < 0.1)})
        results += [
            entry | {"bbox": (box * rng.normal(1, 0.12, 4)).tolist(), "score": rng.random()}
            for _ in range(rng.integers(3))
        ]

    def select_frames(frames):
        selected_annotations, selected_results = (
            [row | {"image_id": new} for new, old in enumerate(frames) for row in rows if row["image_id"] == old]
            for rows in (annotations, results)
        )
        images = [{"id": index} for index in range(len(frames))]
        return {
            "images": images,
            "categories": [{"id": 1, "name": "a"}],
            "annotations": selected_annotations,
        }, selected_results

    matches, resampled_frames = match_predictions(*select_frames(range(10))), rng.integers(10, size=10).tolist()
    expected = [
        compute_scores(*select_frames(frame_indices), {"a": 1}, {}).table["classes"]["a"]["AP50"]
        for frame_indices in (range(10), resampled_frames)
    ]
    frame_weights = np.array([np.ones(10, int), np.bincount(resampled_frames, minlength=10)])
    assert 100 * compute_resampled_ap50(matches, frame_weights) == pytest.approx(expected, abs=0.01)
    low, high = compute_confidence_intervals(matches, {"a": 1, "absent": 2}, {"none": ["absent"]})["groups"]["all"]
    assert 0 < low < expected[0] < high < 100


def test_coco_synonyms_match_unless_dataset_has_both_names():
    assert match_classes({"sofa": 1, "bed": 2}, ["Couch", "tv"]) == ({"Couch": 1}, ["bed"])
    assert match_classes({"sofa": 1, "couch": 2}, ["couch"]) == ({"couch": 2}, ["sofa"])


def test_group_is_selected_if_dataset_lists_its_classes():
    sizes = {name: len(set(members)) for name, members in select_standard_groups(PAPER_CLASSES).items()}
    assert sizes == {"SUNRGBD10": 10, "SUNRGBD16": 16, "SUNRGBD79": 79, "NYU15": 15, "COCO7": 7}
    assert list(select_standard_groups(name.title() for name in CLASS_GROUPS["COCO7"])) == ["COCO7"]
