"""COCO's average precision, with no cap on an image's detections."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections


def coco_precision(
    detections: Sequence[Detections], samples: Sequence[Sample]
) -> NDArray[np.float64]:
    """Precision (10 IoU thresholds, 101 recalls), averaged over the classes that have boxes."""
    classes = np.unique(np.concatenate([sample.labels for sample in samples])).tolist()
    most = max(map(len, detections))
    if not classes or not most:
        return np.zeros((10, 101))
    truths, results = [], []
    for image, (found, sample) in enumerate(zip(detections, samples, strict=True)):
        truths += _annotations(image, sample, "iscrowd", repeat(0))
        truths += _annotations(image, sample.crowds, "iscrowd", repeat(1)) if sample.crowds else []
        results += _annotations(image, found, "score", found.scores.tolist())
    sides = (_as_coco(each, len(samples), classes) for each in (truths, results))
    evaluator = COCOeval_faster(*sides, "bbox", print_function=lambda *_: None)
    evaluator.params.maxDets = [most]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][:, :, :, 0, 0].mean(axis=2)


def _annotations(
    image: int, marked: Sample | Detections, key: str, values: Iterable[float]
) -> list[dict[str, Any]]:
    """Areas are all 1: COCO uses them only to break scores down by size, which we do not."""
    boxes = marked.boxes_xyxy.astype(np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    return [
        {"image_id": image, "category_id": label, "bbox": box, "area": 1, key: value}
        for label, box, value in zip(marked.labels.tolist(), boxes.tolist(), values, strict=False)
    ]


def _as_coco(annotations: list[dict[str, Any]], images: int, classes: list[int]) -> COCO:
    for number, annotation in enumerate(annotations, 1):
        annotation["id"] = number
    return COCO(
        {
            "images": [{"id": index} for index in range(images)],
            "categories": [{"id": label} for label in classes],
            "annotations": annotations,
        }
    )
