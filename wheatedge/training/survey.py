"""What training needs to know of a labelled set: its scale, its density and its length."""

import math
from typing import Any

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.data.images import image_size
from wheatedge.errors import WheatedgeError
from wheatedge.model_info import ModelInfo
from wheatedge.training.settings import Settings

_SURVEYED_IMAGES = 200
# Objects that would shrink below the first size are kept at the second, and seen in tiles.
_SMALLEST_OBJECT, _TILED_OBJECT = 12.0, 36.0
_DEFAULT_EPOCHS, _FEWEST_DEFAULT_BATCHES = 50, 2000
_TRAINED_IMAGES_TO_ONE_VALIDATED, _FEWEST_VALIDATIONS = 60, 3
# A GPU speeds training up far more than it does scoring and plotting.
_GPU_TRAINING_LEAD = 10


def describe(
    training: Dataset, architecture: dict[str, Any], size: int, tuned: ModelInfo | None = None
) -> ModelInfo:
    """The description of a model of this data, with a provisional threshold."""
    boxes = np.concatenate([sample.boxes_xyxy for sample in training.samples])
    if not len(boxes):
        raise WheatedgeError("The train split has no boxes to learn from.")
    object_size = float(np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))))
    surveyed = training.samples[:: math.ceil(len(training) / _SURVEYED_IMAGES)]
    sizes = sorted((image_size(sample.path) for sample in surveyed), key=max)
    source_size = sizes[len(sizes) // 2]
    scale = size / max(source_size)
    smallest, tiled = _SMALLEST_OBJECT, _TILED_OBJECT
    if tuned is not None:
        # What a model has learnt is of little use for objects of under half its own size.
        tiled = tuned.object_size * size / tuned.input_size
        smallest = max(smallest, tiled / 2)
    if object_size * scale < smallest:
        scale = max(scale, min(1.0, tiled / object_size))
    return ModelInfo(
        architecture=architecture,
        input_size=size,
        class_names=training.class_names,
        source_size=source_size,
        source_scale=scale,
        object_size=object_size * scale,
        threshold=0.5,
    )


def boxes_per_pixel(training: Dataset, info: ModelInfo) -> float:
    """In a crowded image of the set, as the network sees it."""
    crowded = np.quantile([len(sample.labels) for sample in training.samples], 0.95)
    return float(crowded) / (math.prod(info.source_size) * info.source_scale**2)


def fitted_to(settings: Settings, training: Dataset, validation: Dataset, gpu: bool) -> Settings:
    """`settings` with a length and a rate of validation, where the user gave none."""
    if not settings.epochs and not settings.minutes:
        batches = math.ceil(len(training) / settings.batch_size)
        epochs = max(_DEFAULT_EPOCHS, math.ceil(_FEWEST_DEFAULT_BATCHES / batches))
        settings = settings.changed(epochs=epochs)
    if not settings.validate_every and (settings.patience or settings.schedule == "plateau"):
        settings = settings.changed(validate_every=1)
    if not settings.validate_every:
        # Writing the plots costs about as much as 20 more images.
        every = _TRAINED_IMAGES_TO_ONE_VALIDATED * min(len(validation) + 20, len(training) / 6 + 20)
        every *= _GPU_TRAINING_LEAD if gpu else 1
        every = min(every / len(training), (settings.epochs or math.inf) / _FEWEST_VALIDATIONS)
        settings = settings.changed(validate_every=math.ceil(every))
    return settings
