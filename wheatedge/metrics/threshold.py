"""The score from which a detection counts."""

from collections.abc import Sequence

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.metrics.tally import Tally

# Evenly spaced log-odds, so that a model whose scores are all low is searched as finely.
_CANDIDATES = (1 / (1 + np.exp(-np.linspace(-6, 6, 481)))).round(4)
_COUNT_WEIGHT = 0.5
# A difference in merit that a small validation set shows by chance.
_NOISE = 0.04


def choose_threshold(detections: Sequence[Detections], samples: Sequence[Sample]) -> float:
    """A threshold that serves both ADA and counting, from unthresholded detections.

    Accuracy is nearly flat around its peak while counts are not, so the merit holds both. It
    weighs images, not domains: a domain of one empty image would outvote dozens of others.
    """
    tally = Tally.of(detections, samples, _CANDIDATES)
    count_error = np.abs(tally.counted - tally.truths).sum(axis=0) / max(tally.truths.sum(), 1)
    merit = tally.accuracy().mean(axis=0) - _COUNT_WEIGHT * count_error
    # The median of the good candidates, not the best one, which a few lucky boxes would place.
    weights = np.cumsum(np.exp((merit - merit.max()) / _NOISE))
    return float(_CANDIDATES[np.searchsorted(weights, weights[-1] / 2)])
