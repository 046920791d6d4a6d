"""A model's detections on labelled images."""

from collections.abc import Callable, Sequence
from functools import partial

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import prefetch


def predict(
    detector: Detector,
    samples: Sequence[Sample],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Detections]:
    """Each sample's unthresholded detections, found exactly as `count` finds them."""
    found = []
    paths = (sample.path for sample in samples)
    for detections in prefetch(partial(detector, threshold=0), paths, detector.threads):
        found.append(detections)
        progress(len(found), len(samples))
    return found
