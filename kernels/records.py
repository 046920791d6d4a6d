"""What the kernels read: the records of a plan, and how decoded images are stored.

Images live in one flat array of 32-bit words, a pixel each (red in the lowest byte). An image
starts with a header of two colours, and its pre-shrunk levels follow.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

PAD = 114
FRACTION_BITS = 16
ONE = 1 << FRACTION_BITS
"""Positions in a level are fixed-point, so that CPU and GPU agree on every edge."""
MAX_LEVEL_SIDE = 16384
MAX_OUTPUT_SIDE = 8192

HEADER_WORDS = 16
DOMINANT = -1
UNCLIPPED_DOMINANT = -2
"""A negative mask colour `c` stands for word `~c` of the image's header."""

NOISE_STARTS = 1 << 14
NOISE_CHANNEL_GAP = MAX_OUTPUT_SIDE // 2 + 3

TAPS = 16
"""A blur is the mean of this many pixels."""
MAX_BLUR_REACH = 8
"""No tap lies farther than this from its pixel, along either axis."""

LEVEL = np.dtype(
    [("start", "i8"), ("width", "i4"), ("height", "i4"), ("stride", "i4")],
    align=True,
)
"""One copy of an image. `start` counts words from the image's header."""

TILE = np.dtype(
    [
        ("header", "i8"),  # first word of the source image
        ("start", "i8"),  # first word of the level to sample
        ("width", "i4"),
        ("height", "i4"),
        ("stride", "i4"),
        ("sample", "i4"),  # the source's index in the data set
        ("image", "i4"),  # the output's index in the batch
        ("left", "i4"),
        ("top", "i4"),
        ("right", "i4"),
        ("bottom", "i4"),
        ("u", "i4", 3),  # column in the level: at the tile's first pixel, per x, per y
        ("v", "i4", 3),  # row in the level, likewise
        ("first_mask", "i4"),
        ("end_mask", "i4"),
        ("colour", "f4", 12),  # 3 x 4 matrix on (red, green, blue, 1)
        ("shadow", "f4", 7),  # gain - 1, then a 2 x 3 map from the output to the unit disc
        ("highlight", "f4", 7),
        ("noise", "f4"),  # standard deviation, in grey levels
        ("noise_seed", "i4"),
        ("camera", "i4"),  # non-zero if there is a tone curve or a blur
        ("tone", "f4", 3),  # each channel's slope at black, minus 1
        ("blur", "f4"),  # 1 gives the mean of the taps; below 0 sharpens
        ("reach", "i4"),  # of the farthest tap; 0 without a blur
        ("tap_x", "i1", TAPS),  # offsets in output pixels
        ("tap_y", "i1", TAPS),
    ],
    align=True,
)
"""A rectangle of one output image, and where its pixels come from."""

MASK = np.dtype(
    [(name, "i4") for name in ("left", "top", "right", "bottom", "u0", "v0", "u1", "v1", "colour")],
    align=True,
)
"""Covers the pixels inside both its output rectangle and its rectangle in the tile's level."""


@cache
def noise_table() -> NDArray[np.float32]:
    """Standard normal values. Each output row reads a run of them from a hashed start."""
    length = NOISE_STARTS + 2 * NOISE_CHANNEL_GAP + 2 * MAX_OUTPUT_SIDE
    # RandomState's stream, unlike Generator's, is frozen across NumPy versions.
    return np.random.RandomState(0).standard_normal(length).astype(np.float32)
