"""Labelled images, whichever format they came in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


@dataclass(frozen=True, eq=False)
class Sample:
    """One image file with its boxes (n, 4), in pixels of the upright image, and classes (n,)."""

    path: Path
    boxes_xyxy: NDArray[np.float32]
    labels: NDArray[np.int64]
    domain: str = ""
    split: str = "train"
    count: int | None = None
    """A manual count, for an image that has no boxes."""
    crowds: Sample | None = None
    """COCO's crowd regions, as boxes: what is detected in them is neither right nor wrong."""

    @property
    def heads(self) -> int:
        return len(self.labels) if self.count is None else self.count

    def relabelled(self, new_labels: NDArray[np.int64]) -> Sample:
        crowds = self.crowds and self.crowds.relabelled(new_labels)
        return replace(self, labels=new_labels[self.labels], crowds=crowds)


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    class_names: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """Sentences for the user on whatever was changed or left out while reading."""
    split_note: str | None = None
    """The one of `notes` that says how val was drawn, if the labels had none."""

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def has_boxes(self) -> bool:
        """False for a table of manual counts."""
        return all(sample.count is None for sample in self.samples)

    @property
    def has_own_val(self) -> bool:
        return not self.split_note and any(sample.split == "val" for sample in self.samples)

    def split(self, name: str) -> Dataset:
        chosen = tuple(sample for sample in self.samples if name in (sample.split, "all"))
        if not chosen:
            known = ", ".join(sorted({sample.split for sample in self.samples}))
            raise WheatedgeError(f"The data has no {name} split; it has: {known}.")
        return replace(self, samples=chosen)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items by their keys, in order. A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def spread(items: Sequence[_Item], most: int) -> list[_Item]:
    """Evenly spaced, since neighbours in a listing tend to come from one site and one day."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
