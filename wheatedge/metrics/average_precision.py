"""COCO's average precision, with no cap on an image's detections."""

from collections.abc import Sequence

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections


def coco_precision(detections: Sequence[Detections], samples: Sequence[Sample]) -> np.ndarray:
    """Precision (10 IoU thresholds, 101 recalls), averaged over the classes that have boxes."""
    classes = sorted({label for sample in samples for label in sample.labels.tolist()})
    if not classes:
        return np.zeros((10, 101))

    def coco(items: Sequence) -> COCO:
        annotations: list[dict] = []
        for image, item in enumerate(items):
            scores = getattr(item, "scores", item.labels).tolist()
            for (x1, y1, x2, y2), label, score in zip(
                item.boxes_xyxy.tolist(), item.labels.tolist(), scores, strict=True
            ):
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image,
                        "category_id": label,
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                        "area": 1.0,
                        "iscrowd": 0,
                        "score": score,
                    }
                )
        return COCO(
            {
                "images": [{"id": i} for i in range(len(items))],
                "categories": [{"id": c} for c in classes],
                "annotations": annotations,
            }
        )

    evaluator = COCOeval_faster(
        coco(samples), coco(detections), "bbox", print_function=lambda *_: None
    )
    evaluator.params.maxDets = [max(1, *map(len, detections))]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][:, :, :, 0, 0].mean(axis=2)
