"""Searches for a better `LateFusionConfig`, on the scenes that the learned fusion is trained on.

Usage: python scripts/tune_late_fusion.py NYU_TRAIN MASKS
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

from yonod_ros import Pipeline
from yonod_ros.data.datasets.coco import UNSPLIT
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.fusion.instances import FUSION_CANDIDATES
from yonod_ros.fusion.late_fusion import LateFusionConfig
from yonod_ros.training.fusion.scene_detections import TRAINING_SEED_STREAM, SceneDataset, load_scene_detections
from yonod_ros.training.fusion.scoring import (
    compute_mean_ap,
    create_evaluation_samples,
    create_late_method,
    match_fused_objects,
)

LOWER_BOUNDS = LateFusionConfig(0.05, 0, 0, 0.2, 0, 0, 0, 0.5, 0, 0, 0, 0)
UPPER_BOUNDS = LateFusionConfig(1, 0.8, 1, 3, 3, 4, 1, 1, 2, 5, 10, 4)
SCENE_COUNT = 200  # of each kind
GENERATION_COUNT = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("label_images")
    options, pipeline = parser.parse_args(), Pipeline(model="yonod-n", tracking=False, candidates=FUSION_CANDIDATES)
    real = SceneDataset(
        TRAINING_SEED_STREAM, 0, open_dataset(options.dataset, ["train", UNSPLIT]), options.label_images
    )
    sample_sets = [
        create_evaluation_samples(load_scene_detections(pipeline, scenes, SCENE_COUNT))
        for scenes in (SceneDataset(TRAINING_SEED_STREAM, 0), real)
    ]

    def compute_loss(values: np.ndarray) -> float:
        method = create_late_method(LateFusionConfig(*values.tolist()))
        return 100 - float(
            np.mean(
                [
                    compute_mean_ap(match_fused_objects(samples, method, pipeline.detector.labels))
                    for samples in sample_sets
                ]
            )
        )

    bounds = list(zip(LOWER_BOUNDS, UPPER_BOUNDS, strict=True))
    best = differential_evolution(
        compute_loss,
        bounds,
        maxiter=GENERATION_COUNT,
        popsize=3,
        tol=0,
        seed=0,
        x0=LateFusionConfig(),
        disp=True,
        polish=False,
    )
    print(f"Mean mAP {100 - best.fun:.1f} after {best.nfev} evaluations: {LateFusionConfig(*best.x.round(2).tolist())}")


if __name__ == "__main__":
    main()
