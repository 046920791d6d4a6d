"""Whole-image kernels on the CPU: histograms, dominant colours and masking.

None holds the GIL, so callers spread bands or images over ordinary threads, which do not spin.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy import uint32, uint64

from wheatedge.kernels import pixel
from wheatedge.kernels.records import DOMINANT, UNCLIPPED_DOMINANT

_kernel = njit(nogil=True, cache=True, error_model="numpy")

_BANKS = 4
"""Neighbouring pixels are often equal: counting them apart saves waiting on one counter."""


@_kernel
def histograms(image: Any) -> Any:
    """Eq. 3 of BBoxCut: counts (3, 256) of a contiguous RGB image."""
    values = image.reshape(-1)
    banks = np.zeros(3 * _BANKS * 256, uint32)
    group = 3 * _BANKS
    whole = len(values) // group * group
    for index in range(whole // group):
        for slot in range(3 * _BANKS):
            banks[uint64(slot * 256) + values[uint64(index * group + slot)]] += uint32(1)
    for at in range(whole, len(values)):
        banks[at % 3 * 256 + values[at]] += uint32(1)
    counts = np.zeros((3, 256), np.int32)
    for at in range(len(banks)):
        counts[at // 256 % 3, at % 256] += banks[at]
    return counts


@_kernel
def dominant_colours(counts: Any, header: Any) -> None:
    """Eq. 4 and 5: each channel's mode, the lowest on a tie, over 0..255 and over 1..254."""
    for colour, margin in ((DOMINANT, 0), (UNCLIPPED_DOMINANT, 1)):
        word = 0
        for index in range(3):
            mode = margin
            for value in range(margin, 256 - margin):
                if counts[index, value] > counts[index, mode]:
                    mode = value
            word |= mode << 8 * index
        header[~colour] = word


@_kernel
def paint(image: Any, masks: Any, header: Any) -> None:
    """Eq. 9: fill each mask's output rectangle, in order."""
    for mask in masks:
        colour = mask.colour if mask.colour >= 0 else header[~mask.colour]
        for y in range(mask.top, mask.bottom):
            for x in range(mask.left, mask.right):
                for index in range(3):
                    image[y, x, index] = pixel.channel(colour, index)
