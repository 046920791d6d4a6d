"""The score from which a detection counts."""

from collections.abc import Sequence

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.metrics.comparison import error_of_sum
from wheatedge.metrics.tally import Tally

# Evenly spaced log-odds, so that a model whose scores are all low is searched as finely.
_CANDIDATES = (1 / (1 + np.exp(-np.linspace(-6, 6, 481)))).round(4)
# A difference in merit that a small validation set shows by chance.
_NOISE = 0.04
_NEGLIGIBLE_BIAS = 0.75
"""In standard errors. A smaller bias is left alone, and one of twice this is nearly all removed."""
_FAINTEST = 0.25
"""As a share of the threshold. Fainter boxes are mostly of leaves and soil."""


def choose_threshold(detections: Sequence[Detections], samples: Sequence[Sample]) -> float:
    """A threshold that serves both ADA and counting, from unthresholded detections.

    It weighs images, not domains: a domain of one empty image would outvote dozens of others.
    """
    merit = Tally.of(detections, samples, _CANDIDATES).merit().mean(axis=0)
    # The median of the good candidates, not the best one, which a few lucky boxes would place.
    weights = np.cumsum(np.exp((merit - merit.max()) / _NOISE))
    return float(_CANDIDATES[np.searchsorted(weights, weights[-1] / 2)])


def unbiased_threshold(
    detections: Sequence[Detections], wanted: Sequence[int], threshold: float
) -> float:
    """Move `threshold` towards the one at which the counts add up to the `wanted` ones.

    A bias that is small beside its standard error may be chance, and is only partly removed.
    """

    def errors_at(cut: float) -> np.ndarray:
        return np.subtract([len(found.above(cut)) for found in detections], wanted)

    errors = errors_at(threshold)
    if not (excess := errors.sum()):
        return threshold
    heads = wanted + errors / 2
    # A good model's count is off by about half its square root.
    noise = error_of_sum(errors - excess * heads / heads.sum(), usual=heads.mean() ** 0.5 / 2)
    kept_bias = round(excess * min(1, (_NEGLIGIBLE_BIAS * noise / excess) ** 4))
    if kept_bias == excess:
        return threshold
    scores = np.concatenate([found.above(_FAINTEST * threshold).scores for found in detections])
    ranked = np.concatenate([[1], np.sort(scores)[::-1], [_FAINTEST * threshold]])
    moved = round(float(ranked[min(sum(wanted) + kept_bias, len(scores)) :][:2].mean()), 4)
    # One mistyped count would shift the total, and spoil all the others.
    before, after = np.median(np.abs([errors, errors_at(moved)]), axis=1)
    return moved if after <= 1.5 * before + 1 else threshold
