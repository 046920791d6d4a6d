"""Doubts that arise only when the photos of a run are compared with one another."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

import cv2
import numpy as np

from wheatedge.field.result import Counted
from wheatedge.inference.source import ImageSource, level_for
from wheatedge.inference.trust import SIZE_SLACK, head_side

_FEWEST_PHOTOS = 5
_GRID, _PART_BITS, _MOST_BITS_APART = 16, 32, 16


def fingerprint(source: ImageSource) -> int:
    """A bit for each cell of a grid, of which few change when a photo is resized or saved again."""
    small = source.read(*level_for(source, 16 * _GRID / min(source.width, source.height)))
    cells = cv2.resize(small[..., 1].astype(np.float32), (_GRID,) * 2, interpolation=cv2.INTER_AREA)
    # Against its neighbours, or photos would be alike for sharing their light.
    return int.from_bytes(np.packbits(cv2.Laplacian(cells, -1) > 0).tobytes(), "big")


def find_oddities(results: Iterable[Counted]) -> dict[str, list[str]]:
    """Reasons to check photos, by their names."""
    checks: dict[str, list[str]] = defaultdict(list)
    sides: dict[str, float] = {}
    first_with: dict[tuple[int, int], tuple[str, int]] = {}
    for counted in results:
        name, bits = counted.photo.name, counted.fingerprint
        if side := head_side(counted.detections):
            sides[name] = side
        # Two copies agree wholly on some part, so no photo need be compared with all the others.
        for start in range(0, _GRID**2 if bits else 0, _PART_BITS):
            part = start, (bits >> start) % 2**_PART_BITS
            other, others_bits = first_with.setdefault(part, (name, bits))
            if other != name and (bits ^ others_bits).bit_count() <= _MOST_BITS_APART:
                checks[name].append(f"a duplicate (of {other})")
                break
    if len(sides) >= _FEWEST_PHOTOS:
        usual = statistics.median(sides.values())
        for name, side in sides.items():
            if not 1 / SIZE_SLACK < side / usual < SIZE_SLACK:
                sizes = f"heads of {side:.0f} pixels, not {usual:.0f}"
                checks[name].append(f"a scale unlike the other photos' ({sizes})")
    return dict(checks)
