"""Makes a shipped bundle from a run: compact storage, only the classes that it detects, and the best threshold.

Usage: python scripts/ship_model.py RUN NYU OUT [--partner BUNDLE] [--keep-labels] [--threshold SCORE]
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from yonod_ros import InputError, Pipeline
from yonod_ros.core.labels import CLASS_GROUPS
from yonod_ros.core.model_spec import ArchitectureType, ModelSpec
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.evaluation.evaluator import Evaluator
from yonod_ros.evaluation.matching import Matches
from yonod_ros.inference.bundle import Bundle, read_bundle, save_bundle
from yonod_ros.inference.dense_target import save_graph_file
from yonod_ros.inference.weight_compression import compress_weights
from yonod_ros.modeling.dense import DenseDetector

ALWAYS_KEPT = (*CLASS_GROUPS["NYU15"], "person")
MIN_AP50 = 15.0  # in its best modality
MIN_BOX_COUNT = 8  # with fewer, a score shows nothing
THRESHOLDS = np.arange(0.1, 0.8, 0.05).round(2).tolist()


def select_best_threshold(by_modality: list[Matches]) -> float:
    """Return the threshold with the highest mean F1 over `by_modality`."""

    def compute_f1(threshold: float) -> float:
        precision, recall = np.transpose([matches.compute_precision_and_recall(threshold) for matches in by_modality])
        return float(np.mean(2 * precision * recall / np.maximum(precision + recall, 1e-9)))

    return max(THRESHOLDS, key=compute_f1)


def select_class_weights(bundle: Bundle, labels: Sequence[str]) -> dict[str, Tensor]:
    rows = [bundle.spec.labels.index(label) for label in labels]
    layers = tuple(f"{layer}." for layer, _ in DenseDetector.CLASS_LAYERS)
    return {name: value[rows] if name.startswith(layers) else value for name, value in bundle.get_weights().items()}


def create_ensemble(bundle: Bundle, partner: Bundle) -> tuple[ModelSpec, dict[str, Tensor]]:
    """Return the spec and the weights of the ensemble of `bundle` and `partner`, with the labels that both have."""
    spec, other = bundle.spec, partner.spec
    if spec.recipe != other.recipe:
        raise InputError("a partner must have the same recipe")
    labels = tuple(label for label in spec.labels if label in other.labels)
    architecture = dataclasses.replace(
        spec.architecture, partner=other.architecture.backbone, partner_width=other.architecture.width
    )
    weights = {f"partner.{name}": value for name, value in select_class_weights(partner, labels).items()}
    return dataclasses.replace(spec, architecture=architecture, labels=labels), select_class_weights(
        bundle, labels
    ) | weights


def save_shipped_bundle(bundle: Bundle, labels: list[str], threshold: float, output_directory: Path) -> None:
    spec = dataclasses.replace(bundle.spec, labels=tuple(labels), score_threshold=threshold)
    weights = {name: value.numpy() for name, value in select_class_weights(bundle, labels).items()}
    save_bundle(output_directory, spec, compress_weights(weights))
    save_graph_file(read_bundle(output_directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "dataset", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--partner", type=Path, help="a model that was trained apart, to be averaged in")
    parser.add_argument("--keep-labels", action="store_true", help="keep the labels that NYU val cannot confirm")
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="replaces the one with the best F1")
    options = parser.parse_args()
    if options.out.resolve() in {path.resolve() for path in (options.run, options.partner) if path}:
        parser.error("out would replace a model that it is made from")
    enable_memory_reuse()
    run = read_bundle(options.run)
    if run.spec.architecture.kind is not ArchitectureType.DENSE:
        parser.error("only dense models are shipped")
    spec, weights = (
        create_ensemble(run, read_bundle(options.partner)) if options.partner else (run.spec, run.get_weights())
    )
    with tempfile.TemporaryDirectory() as directory:
        save_bundle(Path(directory), spec, weights)
        pipeline = Pipeline(model=directory)
    dataset = open_dataset(options.dataset, ["val"])
    evaluator = Evaluator(pipeline, dataset)
    bundle, ids = evaluator.pipeline.detector.bundle, dataset.category_ids
    predictions = evaluator.predict_frames(bundle.spec.modalities, range(len(dataset)))
    tables = [evaluator.score_predictions(modality_predictions).table for modality_predictions in predictions.values()]
    matches = [evaluator.match_to_ground_truth(modality_predictions) for modality_predictions in predictions.values()]

    def is_detected(label: str) -> bool:
        has_boxes = len(matches[0].filter_categories([ids[label]]).ground_truth) >= MIN_BOX_COUNT
        return has_boxes and max(table["classes"][label]["AP50"] for table in tables) >= MIN_AP50

    labels = [
        label for label in bundle.spec.labels if options.keep_labels or label in ALWAYS_KEPT or is_detected(label)
    ]
    headline = [
        modality_matches.filter_categories([ids[label] for label in CLASS_GROUPS["NYU15"]])
        for modality_matches in matches
    ]
    threshold = options.threshold or select_best_threshold(headline)
    save_shipped_bundle(bundle, labels, threshold, options.out)
    print(f"Dropped: {', '.join(label for label in bundle.spec.labels if label not in labels)}")
    print(f"Score threshold: {threshold}. NYU15 before compact storage, then precision and recall by threshold:")
    for modality, table, modality_matches in zip(predictions, tables, headline, strict=True):
        cells = (
            "{}: {:.2f} {:.2f}".format(level, *modality_matches.compute_precision_and_recall(level))
            for level in THRESHOLDS[2:9]
        )
        print(modality, table["groups"]["NYU15"]["AP50"], *cells, sep="  ")


if __name__ == "__main__":
    main()
