"""pycocotools, as an independent reference for scores."""

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def score_with_pycocotools(ground_truth, results, category_ids):
    """Return AP, AP50 and AP75 of `results` for `category_ids`, as a `pytest.approx`."""
    coco = COCO()
    coco.dataset = {"info": {}, **ground_truth}
    for index, entry in enumerate(ground_truth["annotations"], start=1):
        entry.update({"area": entry["bbox"][2] * entry["bbox"][3], "iscrowd": 0, **entry, "id": index})
    coco.createIndex()
    evaluator = COCOeval(coco, coco.loadRes([dict(result) for result in results]), "bbox")
    evaluator.params.catIds = category_ids
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return pytest.approx(100 * evaluator.stats[:3], abs=0.01)


def get_ap_values(cells):
    return [cells["AP"], cells["AP50"], cells["AP75"]]
