"""The per-pixel maths, written once for the CPU drivers and the CUDA kernels.

Numba widens integers to 64 bits. The casts back to 32 keep eight pixels in a vector register.
Numba's cache does not notice edits to inlined code: delete `__pycache__` after changing this file.
"""

from typing import Any

from numba import njit
from numpy import float32, int32, uint8, uint16, uint32

from wheatedge.kernels.records import FRACTION_BITS, NOISE_STARTS, ONE, TAPS

inlined = njit(inline="always")

AREA_BITS = 12
LIGHT_EDGE = 3.0
"""A shadow or highlight reaches full strength a sixth of its radius in from the rim."""


@inlined
def pack(red: Any, green: Any, blue: Any) -> Any:
    return int32(int32(red) | int32(green) << 8 | int32(blue) << 16)


@inlined
def channel(word: Any, index: Any) -> Any:
    return int32(word >> 8 * index & 255)


@inlined
def centre_inside(x: Any, y: Any, left: Any, top: Any, right: Any, bottom: Any) -> Any:
    return (left <= x) & (x < right) & (top <= y) & (y < bottom)


@inlined
def split(position: Any, side: Any) -> Any:
    """The pixel at or before a fixed-point position, and the next one's weight out of 256."""
    rounded = int32(position - ONE // 2 + ONE // 512)
    clamped = min(max(rounded, int32(0)), int32((side - 1) * ONE))
    return int32(clamped >> FRACTION_BITS), int32(clamped >> FRACTION_BITS - 8 & 255)


@inlined
def blend(
    north_west: Any, north_east: Any, south_west: Any, south_east: Any, x: Any, y: Any
) -> Any:
    """Bilinear red and blue times 256, and green times 65,536.

    The weights sum to 256, so red and blue can be summed in one word.
    """
    se = int32(int32(x * y + 128) >> 8)
    ne, sw, nw = int32(x - se), int32(y - se), int32(256 - x - y + se)
    red_blue = uint32(
        nw * (north_west & 0xFF00FF)
        + ne * (north_east & 0xFF00FF)
        + sw * (south_west & 0xFF00FF)
        + se * (south_east & 0xFF00FF)
    )
    # The words' top bytes are zero, so what is left of the whole sum is green's.
    whole = nw * north_west + ne * north_east + sw * south_west + se * south_east
    green = int32(whole - int32(red_blue))
    red, blue = int32(red_blue & uint32(0xFFFF)), int32(red_blue >> uint32(16))
    return float32(red), float32(green), float32(blue)


@inlined
def rounded(rgb: Any) -> Any:
    """What `blend` gives, as a word."""
    red, green, blue = int32(rgb[0]), int32(rgb[1]), int32(rgb[2])
    return pack(int32(red + 128) >> 8, int32(green + 32768) >> 16, int32(blue + 128) >> 8)


@inlined
def add_tap(red_blue: Any, whole: Any, word: Any) -> Any:
    """Running sums of a blur's taps. As in `blend`, green is what red and blue leave over."""
    return int32(red_blue + int32(word & 0xFF00FF)), int32(whole + word)


@inlined
def refocus(word: Any, red_blue: Any, whole: Any, blur: Any) -> Any:
    """A pixel moved by `blur` towards the mean of its taps, on the scale that `blend` gives."""
    own, each = float32(256) * (float32(1) - blur), float32(256 / TAPS) * blur
    return (
        own * float32(int32(word & 0xFF)) + each * float32(int32(red_blue & 0xFFFF)),
        own * float32(int32(word & 0xFF00)) + each * float32(int32(whole - red_blue)),
        own * float32(int32(word >> 16)) + each * float32(int32(red_blue >> 16)),
    )


@inlined
def colour_row(red: Any, green: Any, blue: Any, offset: Any) -> Any:
    """A row of the colour matrix, scaled for what `blend` gives."""
    return red * float32(2.0**-8), green * float32(2.0**-16), blue * float32(2.0**-8), offset


@inlined
def light(spot: Any, x: Any, y: Any) -> Any:
    """The gain that a soft-edged ellipse of shadow or highlight gives to pixel (x, y)."""
    across = spot[1] * x + (spot[2] * y + spot[3])
    along = spot[4] * x + (spot[5] * y + spot[6])
    depth = float32(LIGHT_EDGE) * (float32(1) - across * across - along * along)
    return float32(1) + spot[0] * min(max(depth, float32(0)), float32(1))


@inlined
def noise_start(seed: Any, row: Any) -> Any:
    mixed = uint32(uint32(seed + row) * uint32(0x9E3779B1))
    mixed = uint32((mixed ^ mixed >> uint32(15)) * uint32(0x85EBCA6B))
    return int32(mixed >> uint32(16) & uint32(NOISE_STARTS - 1))


@inlined
def expose(row: Any, rgb: Any, gain: Any) -> Any:
    """One output channel: a row of the colour matrix, then light."""
    return (row[0] * rgb[0] + row[1] * rgb[1] + row[2] * rgb[2] + row[3]) * gain


@inlined
def tone(value: Any, bend: Any) -> Any:
    """Schlick's curve through black and white. It is shaped like a gamma, and needs no power."""
    clipped = min(max(value, float32(0)), float32(255))
    return clipped * (float32(1) + bend) / (float32(1) + bend * float32(1 / 255) * clipped)


@inlined
def quantise(value: Any) -> Any:
    return min(max(int32(value + float32(0.5)), int32(0)), int32(255))


@inlined
def area_span(index: Any, source_side: Any, side: Any) -> Any:
    """The source pixels that pixel `index` of a shrunk side touches: first, and one past last."""
    return index * source_side // side, ((index + 1) * source_side + side - 1) // side


@inlined
def area_weight(index: Any, source_index: Any, source_side: Any, side: Any) -> Any:
    """A source pixel's share of a shrunk one. Rounding the edges makes the shares sum exactly."""
    start = source_index * side - index * source_side
    before = min(max(start, 0), source_side) << AREA_BITS
    after = min(max(start + side, 0), source_side) << AREA_BITS
    half = source_side // 2
    return uint32((after + half) // source_side - (before + half) // source_side)


@inlined
def area_column(total: Any) -> Any:
    """A channel's weighted sum down a column, cut to 16 bits: eight whole and eight fractional."""
    return uint16(uint32(total) >> uint32(AREA_BITS - 8))


@inlined
def area_mean(total: Any) -> Any:
    """A channel from the weighted sum of its columns."""
    return uint8(uint32(total + uint32(1 << AREA_BITS + 7)) >> uint32(AREA_BITS + 8))
