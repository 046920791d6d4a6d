"""Predict, then score. `eval`, training, export, the studies and the races all come here."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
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
from wheatedge.inference.scale import choose_view
from wheatedge.inference.source import open_source
from wheatedge.inference.view import View
from wheatedge.metrics.comparison import Interval, Measures, differences, jackknife
from wheatedge.metrics.confusion import confusion_matrix
from wheatedge.metrics.matching import outside_crowds
from wheatedge.metrics.scores import Scores, score, score_by_domain
from wheatedge.metrics.threshold import choose_threshold, unbiased_threshold
from wheatedge.tables import Row, Table

Predict = Callable[[Detector, Sequence[Sample]], list[Detections]]
_BOXES_TO_A_HEAD = 5
_COMPARED = ("ap50", "ap", "ada", "precision", "recall", "count_mae", "count_bias", "count_rmse")


@dataclass(frozen=True, eq=False)
class Evaluation(Table):
    """Predictions beside their labels. As a table, it has a row for each domain, then `overall`."""

    dataset: Dataset = field(repr=False)
    """In the model's classes."""
    detections: Sequence[Detections] = field(repr=False)
    """Unthresholded, one for each sample."""
    threshold: float
    device: str | None = None
    against: dict[str, Interval] = field(default_factory=dict)
    """Its scores less those of another model."""

    @cached_property
    def overall(self) -> Scores:
        return score(self.detections, self.dataset.samples, self.threshold)

    @cached_property
    def by_domain(self) -> dict[str, Scores]:
        return score_by_domain(self.detections, self.dataset.samples, self.threshold)

    @cached_property
    def by_class(self) -> dict[str, Scores]:
        """Empty for manual counts, which have no classes."""
        names = self.dataset.class_names * self.dataset.has_boxes
        if len(names) == 1:
            return {names[0]: self.overall}
        return {name: self._class_scores(label) for label, name in enumerate(names)}

    def _class_scores(self, label: int) -> Scores:
        truths = [
            replace(sample, boxes_xyxy=sample.boxes_xyxy[own], labels=sample.labels[own])
            for sample in self.dataset.samples
            for own in [sample.labels == label]
        ]
        return score(
            [each[each.labels == label] for each in self.detections], truths, self.threshold
        )

    @cached_property
    def scorable(self) -> list[Detections]:
        """Each sample's detections, less those that a crowd region excuses."""
        return list(map(outside_crowds, self.detections, self.dataset.samples))

    @cached_property
    def counted(self) -> list[Detections]:
        """Those that reach the threshold."""
        return [found.above(self.threshold) for found in self.scorable]

    def calibrated(self, threshold: float) -> Evaluation:
        """At `threshold`, moved as far as these labels show its counts to be biased."""
        heads = [sample.heads for sample in self.dataset.samples]
        return replace(self, threshold=unbiased_threshold(self.scorable, heads, threshold))

    def resampled(self) -> list[Measures]:
        """The overall scores, and then the jackknife's."""
        # The faintest boxes would take most of the time, and have no part in how the scores vary.
        scores = np.sort(np.concatenate([each.scores for each in self.detections]))
        least = scores[-_BOXES_TO_A_HEAD * self.overall.boxes - 1 :].min(initial=self.threshold)
        found = [each.above(least) for each in self.detections]

        def measure(chosen: np.ndarray) -> Measures:
            samples = [self.dataset.samples[index] for index in chosen]
            return score([found[index] for index in chosen], samples, self.threshold).as_json()

        return [self.overall.as_json(), *jackknife(measure, len(found))]

    def compared_with(self, other: Evaluation) -> Evaluation:
        return replace(
            self, against=differences([self.resampled()], [other.resampled()], _COMPARED)
        )

    @cached_property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.counted, self.dataset.samples, len(self.dataset.class_names))

    @cached_property
    def rows(self) -> list[Row]:  # type: ignore[override]
        domains = self.by_domain.items() if any(self.by_domain) else []
        return [
            {"domain": name, **scores.as_json()}
            for name, scores in (*domains, ("overall", self.overall))
        ]

    @cached_property
    def by_image(self) -> list[Row]:
        """A table of each image's labelled and counted heads."""
        return [
            {"image": str(s.path), "domain": s.domain, "labelled": s.heads, "count": len(c)}
            for s, c in zip(self.dataset.samples, self.counted, strict=True)
        ]

    def as_json(self) -> dict[str, Any]:
        """What `eval --json` prints, and a run folder keeps in `validation.json`."""
        return {
            **self.overall.as_json(),
            "threshold": self.threshold,
            "device": self.device,
            "by_domain": {domain: scores.as_json() for domain, scores in self.by_domain.items()},
            "by_class": {name: scores.as_json() for name, scores in self.by_class.items()},
            "against": {name: asdict(change) for name, change in self.against.items()},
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
    threshold = choose_threshold(found, dataset.samples) if tune else detector.threshold
    return Evaluation(dataset, found, threshold, detector.device)


def predict_at_one_scale(
    first: Runtime, second: Runtime, photos: Sequence[Path]
) -> tuple[list[Detections], list[Detections]]:
    """Two forms of a model, both at the scale that the first finds for each photo.

    A search that ended elsewhere, or looked twice at an empty photo, would pass for a difference.
    """
    turn = threading.Semaphore(first.concurrency)

    def both(path: Path) -> list[Detections]:
        source = open_source(path)
        with turn:
            view = choose_view(first, source, None)[0]
            return [view.detect(0), View(second, source, view.scale).detect(0)]

    pairs = list(prefetch(both, photos, Detector(first).threads))
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
