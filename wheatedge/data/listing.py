"""What label files say, before it is checked against the images."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.header import Header
from wheatedge.data.problems import Problems

DEFAULT_CLASS = "wheat_head"
LARGEST_COORDINATE = 1e9
NO_BOXES = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)
"""The boxes and labels of an empty image."""


@dataclass(eq=False, slots=True)
class Entry:
    """One image as a label file lists it. The checks mend its boxes, or mark it left out."""

    name: str
    where: str
    """The label file, with the line if it has one."""
    path: Path | None
    boxes_xyxy: NDArray[np.float32]
    labels: NDArray[np.int64]
    split: str
    domain: str = ""
    stated_size: tuple[float, float] | None = None
    in_fractions: bool = False
    """The boxes are fractions of the image's sides, not pixels."""
    from_sizes: bool = False
    """The boxes were read as a corner and a size, under a heading that does not say so."""
    count: int | None = None
    crowds: "Entry | None" = None
    """COCO's crowd regions, as boxes."""
    header: Header | None = None
    usable: bool = True
    listed_labels: NDArray[np.int64] = field(init=False)

    def __post_init__(self) -> None:
        self.listed_labels = self.labels
        if not all(0 < side < LARGEST_COORDINATE for side in self.stated_size or ()):
            self.stated_size = None  # Tools write 0 for a size that they do not know.

    def relabel(self, new_labels: NDArray[np.int64]) -> None:
        self.labels = self.listed_labels = new_labels[self.labels]
        if self.crowds:
            self.crowds.relabel(new_labels)


@dataclass
class Listing:
    format: str
    entries: list[Entry]
    class_names: tuple[str, ...]
    problems: Problems
    split_note: str | None = None
    """How the validation split was made, if the labels had none."""
    fault: str | None = None
    """Why the set cannot be used, if a check has found that it cannot."""

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.split_note, *self.problems.sentences()]))

    @property
    def usable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.usable]


def boxes_array(numbers: object = ()) -> NDArray[np.float32]:
    """Boxes (n, 4); ValueError unless every number could be a coordinate."""
    with np.errstate(over="ignore"):
        boxes = np.asarray(numbers, np.float32)
    if boxes.size and (boxes.shape[1:] != (4,) or not np.abs(boxes).max() < LARGEST_COORDINATE):
        raise ValueError("a box is four finite numbers")
    return boxes.reshape(-1, 4)
