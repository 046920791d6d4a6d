"""Each image's counts of truths, detections and hits, at many thresholds at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.metrics.matching import match, outside_crowds

_COUNT_WEIGHT = 0.5


@dataclass(frozen=True)
class Tally:
    truths: NDArray[np.int64]  # (images, 1)
    counted: NDArray[np.int64]  # (images, thresholds)
    hits: NDArray[np.int64]  # (images, thresholds)
    domains: NDArray[np.str_]  # (images,)

    @classmethod
    def of(
        cls, detections: Sequence[Detections], samples: Sequence[Sample], thresholds: np.ndarray
    ) -> Tally:
        if not samples:
            raise WheatedgeError("There are no images to score.")
        # Compared as float32, as `Detections.above` compares them.
        cuts = thresholds.astype(np.float32)
        counted, hits = [], []
        for found, sample in zip(detections, samples, strict=True):
            kept = outside_crowds(found.above(float(cuts.min())), sample)
            counted.append(_count_from(kept.scores, cuts))
            hits.append(_count_from(kept.scores[match(kept, sample).hits], cuts))
        truths = np.array([[sample.heads] for sample in samples])
        domains = np.array([sample.domain for sample in samples])
        return cls(truths, np.array(counted), np.array(hits), domains)

    def accuracy(self) -> NDArray[np.float64]:
        """TP / (TP + FP + FN) as (images, thresholds); 1 where both sides are empty."""
        union = self.truths + self.counted - self.hits
        return np.where(union == 0, 1.0, self.hits / np.maximum(union, 1))

    def merit(self) -> NDArray[np.float64]:
        """Accuracy less a share of the count's error. Alone, it hardly tells thresholds apart."""
        count_error = np.abs(self.counted - self.truths) / (self.truths.mean() or 1)
        return self.accuracy() - _COUNT_WEIGHT * count_error

    def ada(self) -> NDArray[np.float64]:
        """Average domain accuracy (thresholds,): the mean within each domain, then over them."""
        _, domain, sizes = np.unique(self.domains, return_inverse=True, return_counts=True)
        return (self.accuracy() / sizes[domain, None]).sum(axis=0) / len(sizes)


def _count_from(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(scores) - np.searchsorted(np.sort(scores), cuts)
