"""Shrinking by area on the CPU, into words. A stream pays for this on every image it decodes."""

from typing import Any

import numpy as np
from numba import njit
from numpy import int32, int64, uint8, uint16, uint32, uint64

from wheatedge.kernels import pixel

_kernel = njit(nogil=True, cache=True, error_model="numpy")


def shrink(source: np.ndarray, source_width: int, level: np.ndarray, width: int) -> None:
    """Average `source` (rows, stride, 3 or 4 bytes) into the words `level` (rows, stride).

    Copies and exact halvings take short cuts that give the same pixels.
    """
    rows, depth = source.reshape(len(source), -1), source.shape[2]
    ratio = len(source) / len(level), source_width / width
    if ratio == (2, 2):
        _halve(rows, depth, level, width)
    elif ratio == (1, 1) and depth == 3:
        _copy(rows, level, width)
    else:
        _average(rows, depth, source_width, level.view(uint8), width)


@njit(forceinline=True)
def _pack_row(rgb: Any, words: Any, width: int) -> None:
    for x in range(uint64(width)):
        at = uint64(3) * x
        words[x] = pixel.pack(rgb[at], rgb[at + uint64(1)], rgb[at + uint64(2)])


@_kernel
def _copy(rows: Any, level: Any, width: int) -> None:
    for y in range(len(level)):
        _pack_row(rows[y], level[y], width)


@_kernel
def _halve(rows: Any, depth: int, level: Any, width: int) -> None:
    north, south = np.empty(2 * width, int32), np.empty(2 * width, int32)
    for y in range(len(level)):
        if depth == 3:
            _pack_row(rows[2 * y], north, 2 * width)
            _pack_row(rows[2 * y + 1], south, 2 * width)
        else:
            north, south = rows[2 * y].view(int32), rows[2 * y + 1].view(int32)
        out = level[y]
        for x in range(uint64(width)):
            west, east = x + x, x + x + uint64(1)
            a, b, c, d = north[west], north[east], south[west], south[east]
            red_blue = (a & 0xFF00FF) + (b & 0xFF00FF) + (c & 0xFF00FF) + (d & 0xFF00FF)
            green = (a & 0xFF00) + (b & 0xFF00) + (c & 0xFF00) + (d & 0xFF00)
            out[x] = int32(red_blue + 0x20002) >> 2 & 0xFF00FF | int32(green + 0x200) >> 2 & 0xFF00


@_kernel
def _average(rows: Any, depth: int, source_width: int, level_bytes: Any, width: int) -> None:
    """Sum down the columns, then across. Only picking each tap's pixels is not vectorised."""
    source_height, height = len(rows), len(level_bytes)
    length, row_bytes = uint64(source_width * depth), uint64(4 * width)
    taps, firsts = 1, np.empty(width, uint32)
    for x in range(width):
        first, end = pixel.area_span(x, source_width, width)
        firsts[x], taps = first * depth, max(taps, end - first)
    weights = np.zeros((taps, 4 * width), uint16)
    for tap in range(taps):
        for x in range(width):
            weight = pixel.area_weight(x, int64(firsts[x]) // depth + tap, source_width, width)
            weights[tap, 4 * x] = weights[tap, 4 * x + 1] = weights[tap, 4 * x + 2] = weight

    down, across = np.zeros(length, uint32), np.zeros(row_bytes, uint32)
    columns, picked = (
        np.zeros((source_width + taps + 1) * depth, uint16),
        np.empty(row_bytes, uint16),
    )
    one, two, three = uint64(1), uint64(2), uint64(3)
    for y in range(height):
        first, end = pixel.area_span(y, source_height, height)
        for source_y in range(first, end):
            weight, row = pixel.area_weight(y, source_y, source_height, height), rows[source_y]
            for i in range(length):
                down[i] = uint32(down[i] + weight * row[i])
        for i in range(length):
            columns[i], down[i] = pixel.area_column(down[i]), 0
        for tap in range(taps):
            for x in range(uint64(width)):
                at, to = firsts[x] + uint64(tap * depth), uint64(4) * x
                # Loading all four before storing them lets the compiler move them as one.
                four = columns[at], columns[at + one], columns[at + two], columns[at + three]
                picked[to], picked[to + one], picked[to + two], picked[to + three] = four
            tap_weights = weights[tap]
            for i in range(row_bytes):
                across[i] = uint32(across[i] + uint32(tap_weights[i]) * uint32(picked[i]))
        out = level_bytes[y]
        for i in range(row_bytes):
            out[i], across[i] = pixel.area_mean(across[i]), 0
