"""Confidence intervals of AP50, by a bootstrap over frames."""

import warnings
from collections.abc import Mapping

import numpy as np

from yonod_ros.core.labels import normalize_label
from yonod_ros.evaluation.matching import Matches
from yonod_ros.evaluation.metrics import ALL_GROUP, Groups

RESAMPLE_COUNT = 1000
INTERVAL_PERCENTILES = (2.5, 97.5)
RECALLS = np.linspace(0, 1, 101)


def compute_confidence_intervals(
    matches: Matches, category_ids: Mapping[str, int], groups: Groups
) -> dict[str, dict[str, list[float]]]:
    """Return the 95% intervals, 0 to 100, of "groups" and "classes"."""
    frame_weights = np.random.default_rng(0).multinomial(
        matches.frame_count, [1 / matches.frame_count] * matches.frame_count, RESAMPLE_COUNT
    )
    matches_by_class = {name: matches.filter_categories([category_id]) for name, category_id in category_ids.items()}
    classes = {
        name: compute_resampled_ap50(rows, frame_weights)
        for name, rows in matches_by_class.items()
        if len(rows.ground_truth)
    }
    by_key = {normalize_label(name): values for name, values in classes.items()}
    members = {
        group: [by_key[key] for key in map(normalize_label, names) if key in by_key]
        for group, names in {**groups, ALL_GROUP: tuple(classes)}.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a resample may hold no box of a whole group
        levels = {"groups": {name: np.nanmean(rows, 0) for name, rows in members.items() if rows}, "classes": classes}
    return {
        level: {
            name: np.nanpercentile(100 * values, INTERVAL_PERCENTILES).round(2).tolist()
            for name, values in rows.items()
        }
        for level, rows in levels.items()
    }


def compute_resampled_ap50(matches: Matches, frame_weights: np.ndarray) -> np.ndarray:
    """Return one class's AP50 for each row of `frame_weights` (resamples, frames), or NaN without ground truth."""
    predictions, gt_counts = matches.predictions, frame_weights[:, matches.ground_truth["frame"]].sum(1)
    scores = np.where(gt_counts > 0, 0.0, np.nan)
    true_positive_indices = np.flatnonzero(predictions["is_true_positive"])
    if not len(true_positive_indices):
        return scores
    for index in np.flatnonzero(gt_counts):
        counts = frame_weights[index, predictions["frame"][: true_positive_indices[-1] + 1]]
        true_positive_counts = counts[true_positive_indices].cumsum()
        prediction_counts = counts.cumsum()[true_positive_indices]
        best_precision = np.maximum.accumulate((true_positive_counts / np.maximum(prediction_counts, 1))[::-1])[::-1]
        scores[index] = np.append(best_precision, 0)[
            np.searchsorted(true_positive_counts / gt_counts[index], RECALLS)
        ].mean()
    return scores
