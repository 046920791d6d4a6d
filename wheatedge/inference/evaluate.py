"""A model's detections on labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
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


def in_model_classes(dataset: Dataset, model_names: tuple[str, ...]) -> list[Sample]:
    """Classes are matched by name, since each labelling tool numbers them in its own way."""
    used = np.unique(np.concatenate([sample.labels for sample in dataset.samples])).tolist()
    model_label = np.zeros(len(dataset.class_names), np.int64)
    # One class on each side is the same class, however it is spelt.
    for label in used if max(len(used), len(model_names)) > 1 else []:
        name = dataset.class_names[label]
        if name not in model_names:
            raise WheatedgeError(
                f"The data has the class {name}, but the model has only: {', '.join(model_names)}."
            )
        model_label[label] = model_names.index(name)
    return [replace(sample, labels=model_label[sample.labels]) for sample in dataset.samples]
