"""Covering a picture with overlapping windows."""

import math
from itertools import pairwise, product
from typing import NamedTuple

from wheatedge.inference.source import Window


class Tile(NamedTuple):
    window: Window
    """The pixels that the network is shown, xyxy."""
    core: tuple[float, float, float, float]
    """The part that this tile answers for. Cores never overlap, and together cover the plane."""

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = self.window
        return right - left, bottom - top


def whole(width: int, height: int) -> Tile:
    return Tile((0, 0, width, height), (-math.inf, -math.inf, math.inf, math.inf))


def divide(tile: Tile, side: int, overlap: int) -> list[Tile]:
    """The fewest tiles of at most `side` that cover `tile` and share at least `overlap`."""
    columns, rows = (
        _spans(tile.window[axis::2], tile.core[axis::2], side, overlap) for axis in (0, 1)
    )
    return [
        Tile((left, top, right, bottom), (core_left, core_top, core_right, core_bottom))
        for (top, bottom, core_top, core_bottom), (left, right, core_left, core_right) in product(
            rows, columns
        )
    ]


def _spans(
    window: tuple[int, ...], core: tuple[float, ...], side: int, overlap: int
) -> list[tuple[int, int, float, float]]:
    """Along one axis: each tile's start and end, then its core's."""
    (start, end), (core_start, core_end) = window, core
    spare = end - start - side
    if spare <= 0:
        return [(start, end, core_start, core_end)]
    steps = math.ceil(spare / (side - overlap))
    starts = [start + spare * step // steps for step in range(steps + 1)]
    seams = [min(max((a + side + b) / 2, core_start), core_end) for a, b in pairwise(starts)]
    cores = pairwise([core_start, *seams, core_end])
    return [(first, first + side, *own) for first, own in zip(starts, cores, strict=True)]
