"""The score from which a detection counts."""

from collections.abc import Sequence

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.metrics.tally import Tally


def choose_threshold(detections: Sequence[Detections], samples: Sequence[Sample]) -> float:
    candidates = np.arange(1, 100) / 100
    return float(candidates[Tally.of(detections, samples, candidates).ada().argmax()])
