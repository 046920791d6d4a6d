"""The score from which a detection counts."""

from collections.abc import Sequence

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.metrics.tally import Tally

# Evenly spaced log-odds, so that a model whose scores are all low is searched as finely.
_LOG_ODDS = np.linspace(-6, 6, 481)
_CANDIDATES = (1 / (1 + np.exp(-_LOG_ODDS))).round(5)
_SMOOTHING = 0.15
_KERNEL = np.exp(-0.5 * ((_LOG_ODDS[:, None] - _LOG_ODDS) / _SMOOTHING) ** 2)
_KERNEL /= _KERNEL.sum(axis=1, keepdims=True)


def choose_threshold(detections: Sequence[Detections], samples: Sequence[Sample]) -> float:
    """The threshold with the best ADA less relative count error, on unthresholded detections.

    ADA alone is nearly flat around its peak while counts are not, so it would leave the count to
    chance. The curve is smoothed, so that a few lucky boxes in a small set do not place the peak.
    """
    tally = Tally.of(detections, samples, _CANDIDATES)
    count_error = np.abs(tally.counted - tally.truths).sum(axis=0) / max(tally.truths.sum(), 1)
    merit = tally.ada() - count_error
    smooth = (_KERNEL * merit).sum(axis=1)
    # Where many are equally good, the middle one leaves the widest margin.
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(_CANDIDATES[best[len(best) // 2]])
