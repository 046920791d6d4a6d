"""Random numbers for compiled planning: SplitMix64, whose whole state is one array element.

Seeding costs nothing, so every sample has streams of its own, and its plan depends on no other's.
"""

import math
from typing import Any

from numba import njit
from numpy import uint64

_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = njit(error_model="numpy", **_NO_WRAPPERS)
"""For functions that only compiled code may call: without wrappers they compile sooner."""


@compiled
def _advance(rng: Any) -> Any:
    rng[0] += uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ rng[0] >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)


@compiled
def reseed(rng: Any, key: Any, stream: int) -> None:
    rng[0] = key ^ uint64(stream) * uint64(0xD1342543DE82EF95)
    rng[0] = _advance(rng)


@compiled
def unit(rng: Any) -> float:
    return (_advance(rng) >> uint64(11)) * 2.0**-53


@compiled
def chance(rng: Any, probability: float) -> bool:
    return unit(rng) < probability


@compiled
def either_way(rng: Any, limit: float) -> float:
    return limit * (2 * unit(rng) - 1)


@compiled
def between(rng: Any, limits: Any) -> float:
    return limits[0] + (limits[1] - limits[0]) * unit(rng)


@compiled
def log_between(rng: Any, limits: Any) -> float:
    return limits[0] * (limits[1] / limits[0]) ** unit(rng)


@compiled
def rectangle_in(rng: Any, area: Any, share: float) -> tuple[float, float, float, float]:
    """Random erasing's rectangle: `share` of the xyxy `area`, up to 3.3 times as long as wide."""
    room_x, room_y = area[2] - area[0], area[3] - area[1]
    aspect = log_between(rng, (0.3, 1 / 0.3))
    width = min(math.sqrt(share * room_x * room_y * aspect), room_x)
    height = min(math.sqrt(share * room_x * room_y / aspect), room_y)
    left = area[0] + unit(rng) * (room_x - width)
    top = area[1] + unit(rng) * (room_y - height)
    return left, top, left + width, top + height
