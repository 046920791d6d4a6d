"""The stages through which the CPU renders one row of a tile.

A row passes through short loops over buffers that stay in the first-level cache. The one loop that
cannot be vectorised, the gather, then holds nothing but loads and stores. Indices are unsigned
because Numba's handling of negative ones stops vectorisation.
"""

from typing import Any

from numba import njit
from numpy import float32, int32, uint32, uint64

from wheatedge.kernels import pixel
from wheatedge.kernels.cpu_intrinsics import VECTOR_WORDS, prefetch, store_rgb
from wheatedge.kernels.records import MAX_BLUR_REACH, NOISE_CHANNEL_GAP, ONE, PAD, TAPS

_stage = njit(fastmath=True, error_model="numpy", forceinline=True)

_ROWS_AHEAD = 16
KEPT_ROWS = 2 * MAX_BLUR_REACH + 1


@_stage
def clip_span(first: int, end: int, origin: int, step: int, limit: int) -> tuple[int, int]:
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
    for i in range(uint64(5 * y % VECTOR_WORDS), count, uint64(VECTOR_WORDS)):
        prefetch(words, start + offsets[i])


@_stage
def _cover(
    words: Any, tile: Any, mask: Any, u: int, v: int, x: int, count: int, north: Any, south: Any
) -> None:
    colour = mask.colour if mask.colour >= 0 else words[tile.header + ~mask.colour]
    first, end = max(mask.left - x, 0), min(mask.right - x, count)
    first, end = clip_span(first, end, u - mask.u0, tile.u[1], mask.u1 - mask.u0)
    first, end = clip_span(first, end, v - mask.v0, tile.v[1], mask.v1 - mask.v0)
    for i in range(2 * first, 2 * end):
        north[uint64(i)] = south[uint64(i)] = colour


@_stage
def whole_vectors(length: int) -> Any:
    """Rounded up, so that no loop has a scalar tail."""
    return uint64((length + VECTOR_WORDS - 1) // VECTOR_WORDS * VECTOR_WORDS)


@_stage
def fetch(
    words: Any,
    tile: Any,
    masks: Any,
    x: int,
    y: int,
    length: int,
    steps: Any,
    offsets: Any,
    weights: Any,
    north: Any,
    south: Any,
) -> None:
    """The four masked source pixels, and their weights, for `length` pixels from (x, y)."""
    u = tile.u[0] + tile.u[1] * (x - tile.left) + tile.u[2] * (y - tile.top)
    v = tile.v[0] + tile.v[1] * (x - tile.left) + tile.v[2] * (y - tile.top)
    count = whole_vectors(length)
    _locate(tile, u, v, count, steps, offsets, weights)
    _gather(words, tile, count, offsets, north, south)
    _look_ahead(words, tile, y, count, offsets)
    for index in range(tile.first_mask, tile.end_mask):
        if masks[index].top <= y < masks[index].bottom:
            _cover(words, tile, masks[index], u, v, x, length, north, south)


@_stage
def _blended(i: Any, weights: Any, north: Any, south: Any) -> Any:
    west, east = i + i, i + i + uint64(1)
    x_weight, y_weight = int32(weights[i] & 255), int32(weights[i] >> 8)
    return pixel.blend(north[west], north[east], south[west], south[east], x_weight, y_weight)


@_stage
def keep(count: Any, weights: Any, north: Any, south: Any, row: Any) -> None:
    """Store a fetched row as words, so that every blur that reaches it can read it."""
    for i in range(count):
        row[i] = pixel.rounded(_blended(i, weights, north, south))


@_stage
def sum_taps(tile: Any, kept: Any, x: int, y: int, count: Any, red_blue: Any, whole: Any) -> None:
    """`kept` holds row y at y % `KEPT_ROWS`, and `x` counts from its first column."""
    for i in range(count):
        red_blue[i] = whole[i] = 0
    # Four taps a pass, or storing the sums would cost more than adding to them.
    for tap in range(0, TAPS, 4):
        a = kept[(y + tile.tap_y[tap]) % KEPT_ROWS, x + tile.tap_x[tap] :]
        b = kept[(y + tile.tap_y[tap + 1]) % KEPT_ROWS, x + tile.tap_x[tap + 1] :]
        c = kept[(y + tile.tap_y[tap + 2]) % KEPT_ROWS, x + tile.tap_x[tap + 2] :]
        d = kept[(y + tile.tap_y[tap + 3]) % KEPT_ROWS, x + tile.tap_x[tap + 3] :]
        for i in range(count):
            some, every = pixel.add_tap(red_blue[i], whole[i], a[i])
            some, every = pixel.add_tap(some, every, b[i])
            some, every = pixel.add_tap(some, every, c[i])
            red_blue[i], whole[i] = pixel.add_tap(some, every, d[i])


@_stage
def illuminate(tile: Any, x: int, y: int, count: Any, steps: Any, gains: Any) -> None:
    s, h = tile.shadow, tile.highlight
    shadow = (s[0], s[1], s[2], s[3], s[4], s[5], s[6])
    highlight = (h[0], h[1], h[2], h[3], h[4], h[5], h[6])
    for i in range(count):
        column, row = float32(int32(x + steps[2, i])), float32(y)
        gains[i] = pixel.light(shadow, column, row) * pixel.light(highlight, column, row)


@_stage
def _colour_rows(tile: Any) -> Any:
    c = tile.colour
    return (
        pixel.colour_row(c[0], c[1], c[2], c[3]),
        pixel.colour_row(c[4], c[5], c[6], c[7]),
        pixel.colour_row(c[8], c[9], c[10], c[11]),
    )


@_stage
def shade(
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
    (red, green, blue), sigma, gap = _colour_rows(tile), tile.noise, uint64(NOISE_CHANNEL_GAP)
    for i in range(count):
        rgb, gain = _blended(i, weights, north, south), gains[i]
        shaded[i] = pixel.pack(
            pixel.quantise(pixel.expose(red, rgb, gain) + sigma * noise[at + i]),
            pixel.quantise(pixel.expose(green, rgb, gain) + sigma * noise[at + gap + i]),
            pixel.quantise(pixel.expose(blue, rgb, gain) + sigma * noise[at + gap + gap + i]),
        )


@_stage
def shade_as_camera(
    tile: Any,
    noise: Any,
    at: Any,
    count: Any,
    row: Any,
    red_blue: Any,
    whole: Any,
    gains: Any,
    shaded: Any,
) -> None:
    """As `shade`, from a kept row and the sums of its taps, and through the tone curves."""
    (red, green, blue), sigma, gap = _colour_rows(tile), tile.noise, uint64(NOISE_CHANNEL_GAP)
    blur, bends = tile.blur, (tile.tone[0], tile.tone[1], tile.tone[2])
    for i in range(count):
        rgb, gain = pixel.refocus(row[i], red_blue[i], whole[i], blur), gains[i]
        r = pixel.tone(pixel.expose(red, rgb, gain), bends[0])
        g = pixel.tone(pixel.expose(green, rgb, gain), bends[1])
        b = pixel.tone(pixel.expose(blue, rgb, gain), bends[2])
        shaded[i] = pixel.pack(
            pixel.quantise(r + sigma * noise[at + i]),
            pixel.quantise(g + sigma * noise[at + gap + i]),
            pixel.quantise(b + sigma * noise[at + gap + gap + i]),
        )


@_stage
def store(shaded: Any, count: Any, out: Any, at: Any) -> None:
    whole = count - count % uint64(VECTOR_WORDS)
    for i in range(uint64(0), whole, uint64(VECTOR_WORDS)):
        store_rgb(shaded, i, out, at + uint64(3) * i)
    for i in range(whole, count):
        word, to = shaded[i], at + uint64(3) * i
        out[to] = pixel.channel(word, 0)
        out[to + uint64(1)] = pixel.channel(word, 1)
        out[to + uint64(2)] = pixel.channel(word, 2)


@_stage
def pad(out: Any, row: int, first: int, end: int) -> None:
    for at in range(uint64(row + 3 * first), uint64(row + 3 * end)):
        out[at] = PAD
