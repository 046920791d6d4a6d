"""What a graph's activations look like on real images, and the 8-bit ranges that suit them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wheatedge.export.graph import Graph

_CELLS_KEPT = 2**12
"""How many of a feature map's cells are kept, over all images."""


@dataclass(frozen=True)
class Activations:
    """A sample (cells, channels) of one feature map, and each channel's extremes over all cells."""

    cells: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    sides: tuple[int, ...]

    def best_grid(self, symmetric: bool) -> tuple[float, int]:
        """The step and zero point with the least squared error: rare peaks may be clipped."""
        low, high = min(float(self.lowest.min()), 0), max(float(self.highest.max()), 1e-6)
        if symmetric:
            step, zero, limits = max(-low, high) / 127, 0, (-128, 127)
        else:
            step = (high - low) / 255
            zero = round(-low / step)
            limits = (-zero, 255 - zero)
        counts, edges = np.histogram(self.cells[self.cells != 0], 2048, (low, high))
        values = (edges[:-1] + edges[1:]) / 2
        steps = step * np.linspace(0.3, 1, 29)[:, None]
        errors = (np.round(values / steps).clip(*limits) * steps - values) ** 2 @ counts
        return float(steps[errors.argmin(), 0]), zero


def calibrate(
    graph: Graph, names: Iterable[str], images: Sequence[np.ndarray]
) -> dict[str, Activations]:
    """Memory does not grow with the number of images."""
    rng = np.random.default_rng(0)
    kept = -(-_CELLS_KEPT // len(images))
    seen: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in names}
    sides = {}
    for values in graph.observe(seen, images):
        for name, value in values.items():
            sides[name] = value.shape[2:]
            channels = value.reshape(value.shape[1], -1)
            cells = channels[:, rng.integers(channels.shape[1], size=kept)].T
            seen[name].append((cells, channels.min(axis=1), channels.max(axis=1)))
    found = {}
    for name in list(seen):
        cells, lowest, highest = zip(*seen.pop(name), strict=True)
        found[name] = Activations(
            np.vstack(cells), np.min(lowest, 0), np.max(highest, 0), sides[name]
        )
    return found
