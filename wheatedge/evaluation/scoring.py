"""Predict, then score. `eval`, training, export, the studies and the races all come here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.detections import Detections
from wheatedge.evaluation.classes import in_model_classes
from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import Progress, prefetch
from wheatedge.inference.source import open_source
from wheatedge.metrics.confusion import confusion_matrix
from wheatedge.metrics.scores import Scores, score, score_by_domain
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.tables import Row, Table

Predict = Callable[[Detector, Sequence[Sample]], list[Detections]]


@dataclass(frozen=True, eq=False)
class Evaluation(Table):
    """Predictions beside their labels. As a table, it has a row for each domain, then `overall`."""

    dataset: Dataset = field(repr=False)
    """In the model's classes."""
    detections: Sequence[Detections] = field(repr=False)
    """Unthresholded, one for each sample."""
    threshold: float
    device: str | None = None

    @classmethod
    def tuned(
        cls, dataset: Dataset, detections: Sequence[Detections], device: str | None = None
    ) -> Evaluation:
        """At the threshold that suits these labels best, which must then be validation data."""
        return cls(dataset, detections, choose_threshold(detections, dataset.samples), device)

    @cached_property
    def overall(self) -> Scores:
        return score(self.detections, self.dataset.samples, self.threshold)

    @cached_property
    def by_domain(self) -> dict[str, Scores]:
        return score_by_domain(self.detections, self.dataset.samples, self.threshold)

    @cached_property
    def counted(self) -> list[Detections]:
        """Each sample's detections that reach the threshold."""
        return [found.above(self.threshold) for found in self.detections]

    @cached_property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.counted, self.dataset.samples, len(self.dataset.class_names))

    @cached_property
    def rows(self) -> list[Row]:  # type: ignore[override]
        domains = self.by_domain.items() if any(self.by_domain) else []
        return [
            {"domain": name, **asdict(scores)}
            for name, scores in (*domains, ("overall", self.overall))
        ]

    @cached_property
    def by_image(self) -> list[Row]:
        """A table of each image's labelled and counted heads."""
        return [
            {"image": str(s.path), "domain": s.domain, "labelled": len(s.labels), "count": len(c)}
            for s, c in zip(self.dataset.samples, self.counted, strict=True)
        ]

    def as_json(self) -> dict[str, Any]:
        """What `eval --json` prints, and a run folder keeps in `validation.json`."""
        return {
            **asdict(self.overall),
            "threshold": self.threshold,
            "device": self.device,
            "by_domain": {domain: asdict(scores) for domain, scores in self.by_domain.items()},
        }


def predict(
    detector: Detector, samples: Sequence[Sample], progress: Progress | None = None
) -> list[Detections]:
    """Each sample's unthresholded detections, found exactly as `count` finds them."""
    paths = [sample.path for sample in samples]
    return list(prefetch(lambda path: detector(path, 0), paths, detector.threads, progress))


def evaluate_detector(
    detector: Detector, dataset: Dataset, *, tune: bool = False, predict: Predict = predict
) -> Evaluation:
    """Score at the detector's threshold or, with `tune`, at the best one for these labels.

    Another `predict` can show progress, or share the samples among processes and gather the result.
    """
    dataset = in_model_classes(dataset, detector.info.class_names)
    found = predict(detector, dataset.samples)
    if tune:
        return Evaluation.tuned(dataset, found, detector.device)
    return Evaluation(dataset, found, detector.threshold, detector.device)


def predict_at_one_scale(
    first: Runtime, second: Runtime, photos: Sequence[Path]
) -> tuple[list[Detections], list[Detections]]:
    """Two forms of a model, both at the scale that the first finds for each photo.

    A search that ended elsewhere would pass for a difference between them.
    """
    detector = Detector(first)

    def both(path: Path) -> tuple[Detections, Detections]:
        source = open_source(path)
        found, scale = detector.find(source, 0)
        return found, Detector(second, scale=scale).find(source, 0)[0]

    pairs = list(prefetch(both, photos, detector.threads))
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
