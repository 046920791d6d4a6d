"""Every score of a set of detections, overall and by domain."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample, grouped
from wheatedge.detections import Detections
from wheatedge.metrics.average_precision import coco_precision
from wheatedge.metrics.tally import Tally


@dataclass(frozen=True)
class Scores:
    """None where the labels leave a score undefined. Manual counts leave those of boxes NaN."""

    images: int
    boxes: int
    ap50: float
    ap: float
    ada: float
    precision: float
    recall: float
    count_mae: float
    count_bias: float
    """Mean of counted minus true, an image."""
    count_rmse: float
    count_relative_rmse: float | None
    """RMSE over the mean true count; None if there are no boxes."""
    count_r2: float | None
    """About the line counted = true; None if every image has the same true count."""

    def as_json(self) -> dict[str, float | None]:
        return {
            name: None if value is None or math.isnan(value) else value
            for name, value in asdict(self).items()
        }

    @property
    def fitness(self) -> float:
        """The one number by which a model, or a peer's NMS, is chosen on validation data."""
        return (self.ap50 + self.ada) / 2


class PrecisionRecall(NamedTuple):
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]


def score(detections: Sequence[Detections], samples: Sequence[Sample], threshold: float) -> Scores:
    """Score unthresholded detections, one set a sample. Only `ap50` and `ap` ignore `threshold`."""
    tally = Tally.of(detections, samples, np.array([threshold]))
    truths, counted, hits = int(tally.truths.sum()), int(tally.counted.sum()), int(tally.hits.sum())
    precision = hits / counted if counted else float(truths == 0)
    # With nothing to find there is no ranking to judge, only whether the model kept silent.
    curves = coco_precision(detections, samples) if truths else np.array([[precision]])
    errors = tally.counted - tally.truths
    squared_error, variance = float(np.mean(errors**2)), float(tally.truths.var())
    scores = Scores(
        images=len(samples),
        boxes=truths,
        ap50=float(curves[0].mean()),
        ap=float(curves.mean()),
        ada=float(tally.ada()[0]),
        precision=precision,
        recall=hits / truths if truths else 1.0,
        count_mae=float(np.abs(errors).mean()),
        count_bias=float(errors.mean()),
        count_rmse=squared_error**0.5,
        count_relative_rmse=squared_error**0.5 * len(samples) / truths if truths else None,
        count_r2=1 - squared_error / variance if variance else None,
    )
    if all(sample.count is None for sample in samples):
        return scores
    nan = math.nan
    return replace(scores, boxes=0, ap50=nan, ap=nan, ada=nan, precision=nan, recall=nan)


def score_by_domain(
    detections: Sequence[Detections], samples: Sequence[Sample], threshold: float
) -> dict[str, Scores]:
    """`score` for each domain, in order of name."""
    members = grouped(range(len(samples)), lambda index: samples[index].domain)
    return {
        domain: score([detections[i] for i in chosen], [samples[i] for i in chosen], threshold)
        for domain, chosen in sorted(members.items())
    }


def precision_recall_curve(
    detections: Sequence[Detections], samples: Sequence[Sample]
) -> PrecisionRecall:
    """Precision at IoU 0.5 for 101 evenly spaced recalls: the curve whose mean is `ap50`."""
    precision = coco_precision(detections, samples)[0]
    return PrecisionRecall(precision, np.linspace(0, 1, len(precision)))
