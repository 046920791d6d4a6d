"""Scoring a model on labelled images, through the same tiling and scale search as `count`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.inference.detector import Detector
from wheatedge.inference.evaluate import in_model_classes, predict
from wheatedge.metrics.confusion import confusion_matrix
from wheatedge.metrics.scores import Scores, score, score_by_domain


@dataclass(frozen=True)
class Evaluation:
    threshold: float
    overall: Scores
    by_domain: dict[str, Scores]
    true_and_counted: dict[str, list[tuple[int, int]]]
    """Each image's two counts, by domain."""
    class_names: tuple[str, ...]
    confusion: np.ndarray

    def as_json(self) -> dict[str, Any]:
        by_domain = {domain: asdict(scores) for domain, scores in self.by_domain.items()}
        return {**asdict(self.overall), "threshold": self.threshold, "by_domain": by_domain}


def evaluate(
    detector: Detector,
    dataset: Dataset,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    samples = in_model_classes(dataset, detector.info.class_names)
    found, threshold = predict(detector, samples, progress), detector.threshold
    by_domain = score_by_domain(found, samples, threshold)
    pairs: dict[str, list[tuple[int, int]]] = {domain: [] for domain in by_domain}
    for detections, sample in zip(found, samples, strict=True):
        pairs[sample.domain].append((len(sample.labels), len(detections.above(threshold))))
    names, overall = detector.info.class_names, score(found, samples, threshold)
    confusion = confusion_matrix([each.above(threshold) for each in found], samples, len(names))
    return Evaluation(threshold, overall, by_domain, pairs, names, confusion)
