"""The scale at which a network sees a labelled set."""

import math

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.data.images import image_size
from wheatedge.errors import WheatedgeError
from wheatedge.inference.detector import LARGEST_SCALE
from wheatedge.model_info import ModelInfo
from wheatedge.training.data import labelled_part, object_size
from wheatedge.training.settings.start import Start

_SURVEYED_IMAGES = 200
# Objects that would shrink below the first size are kept at the second, and seen in tiles.
_SMALLEST_OBJECT, _TILED_OBJECT = 12.0, 36.0
_SLACK = 1.25
"""A trained model is shown objects within this factor of the size that it knows."""


def describe(training: Dataset, start: Start, size: int) -> ModelInfo:
    """The description of a model of this data, with a provisional threshold."""
    labelled = labelled_part(training)
    if not (side := object_size(labelled)):
        raise WheatedgeError("The train split has no boxes to learn from.")
    surveyed = labelled.samples[:: math.ceil(len(labelled) / _SURVEYED_IMAGES)]
    sizes = sorted((image_size(sample.path) for sample in surveyed), key=max)
    source_size = sizes[len(sizes) // 2]
    scale = size / max(source_size)
    if tuned := start.tuned:
        known = tuned.object_size * size / tuned.input_size
        if not 1 / _SLACK <= side * scale / known <= _SLACK:
            scale = min(known / side, LARGEST_SCALE)
    elif side * scale < _SMALLEST_OBJECT:
        scale = max(scale, min(1.0, _TILED_OBJECT / side))
    return ModelInfo(
        architecture=start.architecture,
        input_size=size,
        class_names=training.class_names,
        source_size=source_size,
        source_scale=scale,
        object_size=side * scale,
        threshold=0.5,
    )


def boxes_per_pixel(training: Dataset, info: ModelInfo) -> float:
    """In a crowded image of the set, as the network sees it."""
    crowded = np.quantile([len(sample.labels) for sample in labelled_part(training).samples], 0.95)
    return float(crowded) / (math.prod(info.source_size) * info.source_scale**2)
