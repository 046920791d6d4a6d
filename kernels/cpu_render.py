"""Render a plan's tiles on the CPU, a row at a time."""

from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32, uint32, uint64

from wheatedge.kernels import cpu_stages as stages
from wheatedge.kernels import pixel
from wheatedge.kernels.cpu_intrinsics import VECTOR_WORDS, prefetch
from wheatedge.kernels.records import MAX_BLUR_REACH, ONE

_LINE_BYTES = 64


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def render(words: Any, tiles: Any, masks: Any, noise: Any, images: Any) -> None:
    """Draw `tiles` into `images` (batch, height, width, 3), without holding the GIL."""
    _, height, width, _ = images.shape
    out = images.reshape(-1)
    room = width + 2 * MAX_BLUR_REACH + VECTOR_WORDS
    offsets, gains = np.empty(room, uint32), np.empty(room, float32)
    weights, shaded = np.empty(room, int32), np.empty(room, int32)
    north, south = np.empty(2 * room, int32), np.empty(2 * room, int32)
    kept = np.empty((stages.KEPT_ROWS, room), int32)
    red_blue, whole = np.zeros(room, int32), np.zeros(room, int32)
    # Multiples of the steps along a row: worked out in the loops, they would be 64 bits wide.
    steps = np.empty((3, room), int32)
    for tile in tiles:
        for i in range(room):
            steps[0, i], steps[1, i], steps[2, i] = tile.u[1] * i, tile.v[1] * i, i
        lit = tile.shadow[0] != 0 or tile.highlight[0] != 0
        gains.fill(1)
        tile_width, reach = tile.right - tile.left, tile.reach
        for y in range(tile.top - 2 * reach, tile.bottom):
            if tile.camera:
                # A blur reads rows below its own, and a margin around the tile.
                x, ahead, length = tile.left - reach, y + reach, tile_width + 2 * reach
                stages.fetch(
                    words, tile, masks, x, ahead, length, steps, offsets, weights, north, south
                )
                count = stages.whole_vectors(length)
                stages.keep(count, weights, north, south, kept[ahead % stages.KEPT_ROWS])
                if y < tile.top:
                    continue
            u = tile.u[0] + tile.u[2] * (y - tile.top)
            v = tile.v[0] + tile.v[2] * (y - tile.top)
            first, end = stages.clip_span(0, tile_width, u, tile.u[1], tile.width * ONE)
            first, end = stages.clip_span(first, end, v, tile.v[1], tile.height * ONE)
            row = 3 * ((tile.image * height + y) * width + tile.left)
            if end <= first:
                stages.pad(out, row, 0, tile_width)
                continue
            stages.pad(out, row, 0, first)
            stages.pad(out, row, end, tile_width)

            x, count = tile.left + first, stages.whole_vectors(end - first)
            for at in range(row + 3 * first, row + 3 * end, _LINE_BYTES):
                prefetch(out, at)
            if lit:
                stages.illuminate(tile, x, y, count, steps, gains)
            grain = uint64(pixel.noise_start(tile.noise_seed, y) + x)
            if tile.camera:
                if reach:
                    stages.sum_taps(tile, kept, reach + first, y, count, red_blue, whole)
                own = kept[y % stages.KEPT_ROWS, reach + first :]
                stages.shade_as_camera(
                    tile, noise, grain, count, own, red_blue, whole, gains, shaded
                )
            else:
                stages.fetch(
                    words, tile, masks, x, y, end - first, steps, offsets, weights, north, south
                )
                stages.shade(tile, noise, grain, count, weights, north, south, gains, shaded)
            stages.store(shaded, uint64(end - first), out, uint64(row + 3 * first))
