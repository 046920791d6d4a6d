"""Matching a data set's classes to a model's, by name: each tool numbers them in its own way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.model_info import ModelInfo


def match_classes(names: Sequence[str], model_names: Sequence[str]) -> list[int | None]:
    """The model's label for each of `names`, or None for a class that it lacks."""
    if len(names) == len(model_names) == 1:
        return [0]  # One class on each side is the same class, however it is spelt.
    return [model_names.index(name) if name in model_names else None for name in names]


def in_model_classes(dataset: Dataset, model_names: tuple[str, ...]) -> Dataset:
    """The data with the model's class names and labels. Classes with no boxes need no match."""
    names, matched = dataset.class_names, match_classes(dataset.class_names, model_names)
    new_labels = np.array([-1 if label is None else label for label in matched], np.int64)
    for sample in dataset.samples:
        if (unknown := sample.labels[new_labels[sample.labels] < 0]).size:
            raise WheatedgeError(
                f"The data has the class {names[unknown[0]]}, but the model has only: "
                f"{', '.join(model_names)}."
            )
    samples = tuple(sample.relabelled(new_labels) for sample in dataset.samples)
    return replace(dataset, samples=samples, class_names=model_names)


def teachers_classes(teacher: object, info: ModelInfo, names: Sequence[str]) -> list[int]:
    """The teacher's label for each of the data's classes."""
    labels = [label for label in match_classes(names, info.class_names) if label is not None]
    if not info.trained or len(labels) < len(names):
        raise WheatedgeError(
            f"The teacher {teacher} must be trained to find all of the data's classes: "
            f"{', '.join(names)}."
        )
    return labels
