"""The pre-shrunk copies of each image, and which one a zoom reads.

The level of octave k is the image at 2**k times its usual scale, and never above its own size.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from wheatedge.kernels.records import HEADER_WORDS, LEVEL

_LONGEST_STEP = 1.25
"""Level pixels to an output pixel. Bilinear sampling begins to alias at longer steps."""
_SPARE_OCTAVES = 2
"""Coarser levels cost little, and let a loader's size fall without decoding again."""
_LINE_WORDS = 16
PAGE_WORDS = 1024
"""Images take whole pages, so that a disk can read one straight into its place."""


@register_jitable
def octave_for(zoom: float) -> int:
    return math.floor(math.log2(zoom * _LONGEST_STEP))


def scaled_sizes(sizes: np.ndarray, scales: np.ndarray) -> NDArray[np.int64]:
    """Widths and heights (n, 2), each at its scale (n,), in whole pixels."""
    return np.maximum(np.rint(sizes * scales[:, None]), 1).astype(np.int64)


class Level(NamedTuple):
    """A `LEVEL` record in Python."""

    start: int
    width: int
    height: int
    stride: int

    def view(self, words: Any) -> Any:
        """The level's rows (height, stride) in its image's words, an array or a tensor."""
        return words[self.start : self.start + self.height * self.stride].reshape(self.height, -1)


Shrink = tuple[Level | None, Level]
"""A level to make, after the level to make it from: None for the decoded image."""


@dataclass(frozen=True, eq=False)
class Levels:
    table: np.ndarray
    """`LEVEL` records (images, octaves), finest first. Equal levels share their words."""
    finest: int
    """The octave of the table's first column."""
    words: NDArray[np.int64]
    """Words that each image takes, its header included."""
    reductions: NDArray[np.int64]
    """The factor by which each image may be reduced as it is decoded."""

    def serves(self, least_zoom: float, most_zoom: float) -> bool:
        coarsest = self.finest - self.table.shape[1] + 1
        return coarsest <= octave_for(least_zoom) and octave_for(most_zoom) <= self.finest

    def steps(self, image: int) -> list[Shrink]:
        """Octave 0 comes straight from the decoded image, so it is exactly that image resized."""
        levels = [Level(*record) for record in self.table[image].tolist()]
        return [
            (levels[column - 1] if column > self.finest else None, level)
            for column, level in enumerate(levels)
            if column == 0 or level != levels[column - 1]
        ]


def reductions_for(sizes: np.ndarray, scales: np.ndarray, most_zoom: float, reducible: Any) -> Any:
    """The most of 1, 2, 4 and 8 that divides each image's sides and leaves its finest level."""
    finest = scaled_sizes(sizes, scales * 2.0 ** max(octave_for(most_zoom), 0))
    fits = (((sizes % by == 0) & (sizes // by >= finest)).all(axis=1) for by in (2, 4, 8))
    return np.prod([1 + (fit & reducible) for fit in fits], axis=0, dtype=np.int64)


def lay_out(
    sizes: np.ndarray,
    scales: np.ndarray,
    least_zoom: float,
    most_zoom: float,
    reducible: Any = False,
) -> Levels:
    """Levels for images of these sizes (n, 2) and usual scales (n,), over a range of zooms."""
    finest = max(octave_for(most_zoom), 0)
    octaves = range(finest, min(octave_for(least_zoom), -_SPARE_OCTAVES) - 1, -1)
    table = np.zeros((len(sizes), len(octaves)), LEVEL)
    words = np.full(len(sizes), HEADER_WORDS)
    for column, octave in enumerate(octaves):
        level, finer = table[:, column], table[:, column - 1]
        width, height = scaled_sizes(sizes, np.minimum(scales * 2.0**octave, 1)).T
        repeats = (width == finer["width"]) & (height == finer["height"])
        # An odd number of cache lines: a turned row's pixels then fall in different cache sets.
        stride = (-(-width // _LINE_WORDS) | 1) * _LINE_WORDS
        level["width"], level["height"], level["stride"] = width, height, stride
        level["start"] = np.where(repeats, finer["start"], words)
        # Sampling the last row also reads, with no weight, the row below and a word beyond.
        words += np.where(repeats, 0, stride * (height + 1) + _LINE_WORDS)
    words += -words % PAGE_WORDS
    return Levels(table, finest, words, reductions_for(sizes, scales, most_zoom, reducible))
