"""COCO's average precision, with no cap on an image's detections."""

from collections.abc import Sequence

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
    truths = [
        Detections(s.boxes_xyxy, np.ones(len(s.labels), np.float32), s.labels) for s in samples
    ]
    evaluator = COCOeval_faster(
        _as_coco(truths, classes), _as_coco(detections, classes), "bbox", print_function=_ignore
    )
    evaluator.params.maxDets = [most]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][:, :, :, 0, 0].mean(axis=2)


def _as_coco(images: Sequence[Detections], classes: list[int]) -> COCO:
    """Areas are all 1: COCO uses them only to break scores down by size, which we do not."""
    boxes = np.concatenate([image.boxes_xyxy for image in images], dtype=np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    columns = (
        np.repeat(np.arange(len(images)), [len(image) for image in images]),
        np.concatenate([image.labels for image in images]),
        boxes,
        np.concatenate([image.scores for image in images]),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    annotations = [
        {"id": key, "image_id": image, "category_id": label, "bbox": box, "score": score, "area": 1}
        for key, (image, label, box, score) in enumerate(rows, 1)
    ]
    return COCO(
        {
            "images": [{"id": index} for index in range(len(images))],
            "categories": [{"id": label} for label in classes],
            "annotations": annotations,
        }
    )


def _ignore(*_: object) -> None:
    """Takes the evaluator's running commentary."""
