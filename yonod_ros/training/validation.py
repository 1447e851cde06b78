"""Validation during training: the saved bundle is scored as `yonod eval` scores it."""

from pathlib import Path
from typing import Any

import torch

from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.evaluation.evaluator import Evaluator, Predictions
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.training.distributed import DistributedContext


def evaluate_bundle(bundle_directory: Path, dataset: Dataset, context: DistributedContext) -> dict[str, Any]:
    """Score the bundle in `bundle_directory` on `dataset`, whose frames are divided among the ranks of `context`.

    Returns:
        For each modality that the model is trained on, the scores of each class group.
    """
    thread_count = min(torch.get_num_threads(), context.core_count)
    pipeline = Pipeline(model=bundle_directory.resolve(), backend="torch", precision="fp32", threads=thread_count)
    evaluator = Evaluator(pipeline, dataset)
    modalities = [modality for modality in evaluator.possible_modalities if modality in pipeline.detector.modalities]
    local_indices = range(context.rank, len(dataset), context.world_size)
    title = "validating" if context.is_main_process else None
    predictions_by_rank = context.gather_objects(evaluator.predict_frames(modalities, local_indices, title=title))
    groups_by_modality = {}
    for modality in modalities:
        predictions: Predictions = {}
        for rank_predictions in predictions_by_rank:
            predictions |= rank_predictions[modality]
        groups_by_modality[str(modality)] = evaluator.score_predictions(predictions).table["groups"]
    return groups_by_modality
