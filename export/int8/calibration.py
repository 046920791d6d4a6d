"""What a graph's activations look like on real images, and the 8-bit ranges that suit them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wheatedge.export.graph import Draft, Graph

_CELLS_KEPT = 2**12
"""How many of a feature map's cells are kept, over all images."""
_VALUES_WEIGHED = 2**19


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
        sample = self.cells[:: max(1, self.cells.size // _VALUES_WEIGHED)]
        counts, edges = np.histogram(sample[sample != 0], 2048, (low, high))
        values = (edges[:-1] + edges[1:]) / 2
        steps = step * np.linspace(0.3, 1, 29)[:, None]
        errors = (np.round(values / steps).clip(*limits) * steps - values) ** 2 @ counts
        return float(steps[errors.argmin(), 0]), zero


def calibrate(
    graph: Graph, names: Iterable[str], images: Sequence[np.ndarray]
) -> dict[str, Activations]:
    """`images` are batches of one. Memory hardly grows with their number."""
    rng = np.random.default_rng(0)

    def summarise(draft: Draft, name: str) -> list[str]:
        flat = draft.add("Reshape", name, np.array([1, 0, -1]))
        draws = rng.integers(2**31, size=-(-_CELLS_KEPT // len(images)))
        places = draft.add("Mod", draws, draft.add("Shape", flat, start=2))
        return [
            draft.add("Gather", flat, places, axis=2),
            draft.add("ReduceMin", flat, np.array([0, 2]), keepdims=0),
            draft.add("ReduceMax", flat, np.array([0, 2]), keepdims=0),
            draft.add("Shape", name, start=2),
        ]

    return {
        name: Activations(
            np.concatenate(cells[:, 0], axis=1).T, low.min(0), high.max(0), tuple(sides[0])
        )
        for name, (cells, low, high, sides) in graph.observe(names, summarise, images).items()
    }
