"""Whether two runs of one network agree, when their queries may be tied or reordered."""

from typing import NamedTuple

import numpy as np

from wheatedge.export.runtime.base import RawOutputs


class Tolerance(NamedTuple):
    box: float
    """The largest shift of a box's edge, as a share of the box's longer side."""
    logit: float
    """The largest change of a score, as a logit, so that it counts among low scores too."""
    share: float
    """The share of leading queries that must have a match within `box` and `logit`."""
    leaders: int = 50


EXACT = Tolerance(box=0.005, logit=0.01, share=0.9)
"""FP32 against FP32 on the CPU. A near tie may still swap a query, and move its rivals."""
_HALF = Tolerance(box=0.006, logit=0.06, share=0.5)
# TensorRT computes FP32 products as TF32, which has FP16's ten bits of fraction.
ROUNDED = {"fp32": _HALF, "fp16": _HALF, "int8": Tolerance(box=0.05, logit=0.3, share=0.6)}
"""By precision, for a model that has no tolerances of its own from `fitted`."""
_MARGIN = 2.5
# How many queries are compared. The best are the steadiest, but a fault in the coarsest pyramid
# level may show only further down.
_LEADERS = (30, 200)


def fitted(expected: RawOutputs, nudged: RawOutputs) -> list[Tolerance]:
    """A few times the closest tolerances that a run meets when its input is barely changed.

    Such a nudge travels through a network as rounding does, and models differ widely in how far.
    """
    found = []
    for leaders in _LEADERS:
        for box in np.geomspace(0.002, 0.032, 17).tolist():
            if not disagreement(expected, nudged, Tolerance(box, 5 * box, 0.6, leaders)):
                found.append(Tolerance(_MARGIN * box, 5 * _MARGIN * box, 0.6, leaders))
                break
    return found


def disagreement(expected: RawOutputs, actual: RawOutputs, tolerance: Tolerance) -> str | None:
    """How `actual` differs from `expected`, as a clause, or None if they agree on every image."""
    if [output.shape for output in expected] != [output.shape for output in actual]:
        return "the outputs have other shapes"
    if not all(np.isfinite(output).all() for output in actual):
        return "the outputs hold NaN or infinity"
    ranked = [np.sort(_logits(run.scores))[:, -tolerance.leaders :] for run in (expected, actual)]
    gap = np.median(np.abs(ranked[0] - ranked[1]), axis=1).max()
    if gap > tolerance.logit:
        return f"the best scores differ by {gap:.2f} logits"
    for image in range(len(expected.scores)):
        first, second = expected.of(image), actual.of(image)
        matched = np.append(_matches(first, second, tolerance), _matches(second, first, tolerance))
        if matched.size and matched.mean() < tolerance.share:
            return f"only {matched.mean():.0%} of the best-scored boxes are found alike"
    return None


def _matches(run: RawOutputs, other: RawOutputs, tolerance: Tolerance) -> np.ndarray:
    """For each of one image's leading queries, whether `other` has one like it.

    Only leaders are compared: which of many poor cells becomes a query is decided by rounding.
    """
    best = np.argsort(-run.scores)[: tolerance.leaders]
    leaders = best[run.scores[best] > np.median(run.scores)]
    boxes = run.boxes_xyxy[leaders]
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    alike = np.abs(boxes[:, None] - other.boxes_xyxy).max(axis=2) <= tolerance.box * sides
    alike &= np.abs(_logits(run.scores[leaders, None]) - _logits(other.scores)) <= tolerance.logit
    alike &= run.labels[leaders, None] == other.labels
    return alike.any(axis=1)


def _logits(scores: np.ndarray) -> np.ndarray:
    scores = scores.astype(np.float64).clip(1e-6, 1 - 1e-6)
    return np.log(scores / (1 - scores))
