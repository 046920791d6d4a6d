"""Matching a data set's classes to a model's, by name: each tool numbers them in its own way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError


def match_classes(names: Sequence[str], model_names: Sequence[str]) -> list[int | None]:
    """The model's label for each of `names`, or None for a class that it lacks."""
    if len(names) == len(model_names) == 1:
        return [0]  # One class on each side is the same class, however it is spelt.
    return [model_names.index(name) if name in model_names else None for name in names]


def in_model_classes(dataset: Dataset, model_names: tuple[str, ...]) -> Dataset:
    """The data with the model's class names and labels. Classes with no boxes need no match."""
    used = sorted({label for sample in dataset.samples for label in sample.labels.tolist()})
    names = [dataset.class_names[label] for label in used]
    matched = match_classes(names, model_names)
    if None in matched:
        raise WheatedgeError(
            f"The data has the class {names[matched.index(None)]}, but the model has only: "
            f"{', '.join(model_names)}."
        )
    model_label = np.zeros(len(dataset.class_names), np.int64)
    model_label[used] = np.array(matched)
    samples = (replace(sample, labels=model_label[sample.labels]) for sample in dataset.samples)
    return replace(dataset, samples=tuple(samples), class_names=model_names)
