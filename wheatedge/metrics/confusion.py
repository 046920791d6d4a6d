"""What each labelled box was taken for, and what each detection really was."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.metrics.matching import match, nearest_truths


def confusion_matrix(
    counted: Sequence[Detections], samples: Sequence[Sample], classes: int
) -> NDArray[np.int64]:
    """Counts by true class (rows) and detected class (columns). The last of each is background."""
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for found, sample in zip(counted, samples, strict=True):
        # Boxes are paired by place alone, or no class could be confused with another.
        places = replace(found, labels=np.zeros_like(found.labels))
        truths = replace(sample, labels=np.zeros_like(sample.labels))
        hits, missed = match(places, truths)
        true = np.full(len(found), classes)
        if hits.any():
            true[hits] = sample.labels[nearest_truths(places[hits], truths)[0]]
        np.add.at(matrix, (true, found.labels), 1)
        np.add.at(matrix[:, -1], sample.labels[missed], 1)
    return matrix
