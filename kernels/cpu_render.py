"""Render a plan's tiles on the CPU.

A row passes through short loops over buffers that stay in the first-level cache. The one loop that
cannot be vectorised, the gather, then holds nothing but loads and stores. Indices are unsigned
because Numba's handling of negative ones stops vectorisation.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32, uint32, uint64

from wheatedge.kernels import pixel
from wheatedge.kernels.cpu_intrinsics import LANES, prefetch, store_rgb
from wheatedge.kernels.records import NOISE_CHANNEL_GAP, ONE, PAD

_stage = njit(fastmath=True, error_model="numpy", forceinline=True)

_ROWS_AHEAD = 16
_LINE_BYTES = 64


@_stage
def _clip_span(first: int, end: int, origin: int, step: int, limit: int) -> tuple[int, int]:
    """Narrow [first, end) to where 0 <= origin + step * x < limit."""
    if step > 0:
        return max(first, -(origin // step)), min(end, -((origin - limit) // step))
    if step < 0:
        return max(first, (origin - limit) // -step + 1), min(end, origin // -step + 1)
    return (first, end) if 0 <= origin < limit else (first, first)


@_stage
def _locate(tile: Any, u: int, v: int, count: Any, steps: Any, offsets: Any, weights: Any) -> None:
    first_u, first_v, width, height, stride = (
        int32(u),
        int32(v),
        tile.width,
        tile.height,
        tile.stride,
    )
    for i in range(count):
        column, x_weight = pixel.split(int32(first_u + steps[0, i]), width)
        row, y_weight = pixel.split(int32(first_v + steps[1, i]), height)
        offsets[i] = uint32(row * stride + column)
        weights[i] = int32(x_weight | y_weight << 8)


@_stage
def _gather(words: Any, tile: Any, count: Any, offsets: Any, north: Any, south: Any) -> None:
    start, stride, one = uint64(tile.start), uint64(tile.stride), uint64(1)
    for i in range(count):
        at = start + offsets[i]
        # Loading a pair before storing it lets the compiler move both pixels as one.
        north[i + i], north[i + i + one] = words[at], words[at + one]
        south[i + i], south[i + i + one] = words[at + stride], words[at + stride + one]


@_stage
def _look_ahead(words: Any, tile: Any, y: int, count: Any, offsets: Any) -> None:
    """Ask for the pixels of a later row: no processor foresees reads along a slanted line.

    A cache line serves many pixels, so a few from each row, staggered, name nearly every line.
    """
    rows, columns = tile.v[2] * _ROWS_AHEAD // ONE, tile.u[2] * _ROWS_AHEAD // ONE
    start = tile.start + rows * tile.stride + columns
    for i in range(uint64(5 * y % LANES), count, uint64(LANES)):
        prefetch(words, start + offsets[i])


@_stage
def _cover(
    words: Any, tile: Any, mask: Any, u: int, v: int, x: int, count: int, north: Any, south: Any
) -> None:
    colour = mask.colour if mask.colour >= 0 else words[tile.header + ~mask.colour]
    first, end = max(mask.left - x, 0), min(mask.right - x, count)
    first, end = _clip_span(first, end, u - mask.u0, tile.u[1], mask.u1 - mask.u0)
    first, end = _clip_span(first, end, v - mask.v0, tile.v[1], mask.v1 - mask.v0)
    for i in range(2 * first, 2 * end):
        north[uint64(i)] = south[uint64(i)] = colour


@_stage
def _illuminate(tile: Any, x: int, y: int, count: Any, steps: Any, gains: Any) -> None:
    s, h = tile.shadow, tile.highlight
    shadow = (s[0], s[1], s[2], s[3], s[4], s[5], s[6])
    highlight = (h[0], h[1], h[2], h[3], h[4], h[5], h[6])
    for i in range(count):
        column, row = float32(int32(x + steps[2, i])), float32(y)
        gains[i] = pixel.light(shadow, column, row) * pixel.light(highlight, column, row)


@_stage
def _shade(
    tile: Any,
    noise: Any,
    at: Any,
    count: Any,
    weights: Any,
    north: Any,
    south: Any,
    gains: Any,
    shaded: Any,
) -> None:
    c, sigma, gap, one = tile.colour, tile.noise, uint64(NOISE_CHANNEL_GAP), uint64(1)
    red = pixel.colour_row(c[0], c[1], c[2], c[3])
    green = pixel.colour_row(c[4], c[5], c[6], c[7])
    blue = pixel.colour_row(c[8], c[9], c[10], c[11])
    for i in range(count):
        west, east = i + i, i + i + one
        x_weight, y_weight = int32(weights[i] & 255), int32(weights[i] >> 8)
        rgb = pixel.blend(north[west], north[east], south[west], south[east], x_weight, y_weight)
        shaded[i] = pixel.pack(
            pixel.develop(red, rgb, gains[i], sigma * noise[at + i]),
            pixel.develop(green, rgb, gains[i], sigma * noise[at + gap + i]),
            pixel.develop(blue, rgb, gains[i], sigma * noise[at + gap + gap + i]),
        )


@_stage
def _store(shaded: Any, count: Any, out: Any, at: Any) -> None:
    whole = count - count % uint64(LANES)
    for i in range(uint64(0), whole, uint64(LANES)):
        store_rgb(shaded, i, out, at + uint64(3) * i)
    for i in range(whole, count):
        word, to = shaded[i], at + uint64(3) * i
        out[to] = pixel.channel(word, 0)
        out[to + uint64(1)] = pixel.channel(word, 1)
        out[to + uint64(2)] = pixel.channel(word, 2)


@_stage
def _pad(out: Any, row: int, first: int, end: int) -> None:
    for at in range(uint64(row + 3 * first), uint64(row + 3 * end)):
        out[at] = PAD


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def render(words: Any, tiles: Any, masks: Any, noise: Any, images: Any) -> None:
    """Draw `tiles` into `images` (batch, height, width, 3), without holding the GIL."""
    _, height, width, _ = images.shape
    out = images.reshape(-1)
    room = width + LANES
    offsets, gains = np.empty(room, uint32), np.empty(room, float32)
    weights, shaded = np.empty(room, int32), np.empty(room, int32)
    north, south = np.empty(2 * room, int32), np.empty(2 * room, int32)
    # Multiples of the steps along a row: worked out in the loops, they would be 64 bits wide.
    steps = np.empty((3, room), int32)
    for tile in tiles:
        for i in range(room):
            steps[0, i], steps[1, i], steps[2, i] = tile.u[1] * i, tile.v[1] * i, i
        lit = tile.shadow[0] != 0 or tile.highlight[0] != 0
        gains.fill(1)
        tile_width = tile.right - tile.left
        for y in range(tile.top, tile.bottom):
            u = tile.u[0] + tile.u[2] * (y - tile.top)
            v = tile.v[0] + tile.v[2] * (y - tile.top)
            first, end = _clip_span(0, tile_width, u, tile.u[1], tile.width * ONE)
            first, end = _clip_span(first, end, v, tile.v[1], tile.height * ONE)
            row = 3 * ((tile.image * height + y) * width + tile.left)
            if end <= first:
                _pad(out, row, 0, tile_width)
                continue
            _pad(out, row, 0, first)
            _pad(out, row, end, tile_width)

            x, u, v = tile.left + first, u + tile.u[1] * first, v + tile.v[1] * first
            # Whole vectors, so that no loop has a scalar tail.
            count = uint64((end - first + LANES - 1) // LANES * LANES)
            _locate(tile, u, v, count, steps, offsets, weights)
            _gather(words, tile, count, offsets, north, south)
            _look_ahead(words, tile, y, count, offsets)
            for at in range(row + 3 * first, row + 3 * end, _LINE_BYTES):
                prefetch(out, at)
            for index in range(tile.first_mask, tile.end_mask):
                if masks[index].top <= y < masks[index].bottom:
                    _cover(words, tile, masks[index], u, v, x, end - first, north, south)
            if lit:
                _illuminate(tile, x, y, count, steps, gains)
            noise_at = uint64(pixel.noise_start(tile.noise_seed, y) + x)
            _shade(tile, noise, noise_at, count, weights, north, south, gains, shaded)
            _store(shaded, uint64(end - first), out, uint64(row + 3 * first))
