"""The CUDA kernels, and their launches. Arrays are on the device; `stream` is Numba's.

The maths is `pixel`'s, so that each kernel gives what its CPU twin gives.
"""

from typing import Any

import numba.cuda
import numpy
from numpy import float32, int32, int64, uint32

from wheatedge.kernels import pixel
from wheatedge.kernels.records import NOISE_CHANNEL_GAP, ONE, PAD, TAPS

cuda: Any = numba.cuda
_kernel = cuda.jit(cache=True, fastmath=True)

BLOCK = (16, 8)
"""A warp then covers 16 x 2 pixels, which touch few cache lines however the source is turned."""
ROWS_A_THREAD = 32
"""Each thread reads its tile's record once for this many pixels."""
_RENDER_LIMITS = {} if numba.config.ENABLE_CUDASIM else {"max_registers": 48}  # type: ignore[attr-defined]
"""Unbounded, rendering takes 72 registers, and too few warps fit to hide its reads."""
_HISTOGRAM_THREADS = 256
_HISTOGRAM_ROWS_A_BLOCK = 4


def prepare_numba() -> None:
    """Call this before a kernel is first compiled."""
    # NumPy 2.5 dropped this name, which numba-cuda still overloads when it first compiles.
    vars(numpy).setdefault("row_stack", lambda arrays: numpy.vstack(arrays))
    # Small levels and the argmax are meant to be small launches.
    numba.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # type: ignore[attr-defined]


def _renderer(camera: bool) -> Any:
    """The render kernel's source. Without `camera`, blurs and tone curves are compiled out."""

    def render_kernel(words: Any, tiles: Any, masks: Any, noise: Any, images: Any) -> None:
        tile = tiles[cuda.blockIdx.z]
        dx = int32(cuda.blockIdx.x * BLOCK[0] + cuda.threadIdx.x)
        first_dy = int32(cuda.blockIdx.y * BLOCK[1] * ROWS_A_THREAD + cuda.threadIdx.y)
        x, top, image = int32(tile.left + dx), tile.top, uint32(tile.image)
        end_dy = int32(min(first_dy + BLOCK[1] * ROWS_A_THREAD, tile.bottom - top))
        if x >= tile.right or first_dy >= end_dy:
            return

        reach = tile.reach if camera else int32(0)
        first_mask, end_mask = tile.end_mask, tile.first_mask
        for index in range(tile.first_mask, tile.end_mask):
            m = masks[index]
            in_rows = m.top - reach < top + end_dy and top + first_dy < m.bottom + reach
            if m.left - reach <= x < m.right + reach and in_rows:
                first_mask, end_mask = min(first_mask, int32(index)), int32(index + 1)

        c, s, h = tile.colour, tile.shadow, tile.highlight
        red = pixel.colour_row(c[0], c[1], c[2], c[3])
        green = pixel.colour_row(c[4], c[5], c[6], c[7])
        blue = pixel.colour_row(c[8], c[9], c[10], c[11])
        shadow = (s[0], s[1], s[2], s[3], s[4], s[5], s[6])
        highlight = (h[0], h[1], h[2], h[3], h[4], h[5], h[6])
        level, width, height, stride = words[tile.start :], tile.width, tile.height, tile.stride
        top_u, top_v = int32(tile.u[0] + tile.u[1] * dx), int32(tile.v[0] + tile.v[1] * dx)
        du, dv, sigma, seed = tile.u[2], tile.v[2], tile.noise, tile.noise_seed

        for dy in range(first_dy, end_dy, int32(BLOCK[1])):
            y, u, v = int32(top + dy), int32(top_u + du * dy), int32(top_v + dv * dy)
            out = images[image, uint32(y), uint32(x)]
            if not pixel.centre_inside(u, v, 0, 0, int32(width * ONE), int32(height * ONE)):
                out[0] = out[1] = out[2] = PAD
                continue
            # The taps of a blur, if there is one, and last the pixel itself.
            red_blue = whole = int32(0)
            for tap in range(0 if reach else TAPS, TAPS + 1):
                tap_x, tap_y, tap_u, tap_v = x, y, u, v
                if tap < TAPS:
                    across, down = int32(tile.tap_x[tap]), int32(tile.tap_y[tap])
                    tap_x, tap_u = int32(x + across), int32(u + tile.u[1] * across + du * down)
                    tap_y, tap_v = int32(y + down), int32(v + tile.v[1] * across + dv * down)
                column, x_weight = pixel.split(tap_u, width)
                row, y_weight = pixel.split(tap_v, height)
                at = uint32(row * stride + column)
                nw, ne = level[at], level[uint32(at + 1)]
                sw, se = level[uint32(at + stride)], level[uint32(at + stride + 1)]
                for index in range(first_mask, end_mask):
                    m = masks[index]
                    in_output = pixel.centre_inside(tap_x, tap_y, m.left, m.top, m.right, m.bottom)
                    if in_output and pixel.centre_inside(tap_u, tap_v, m.u0, m.v0, m.u1, m.v1):
                        fill = m.colour if m.colour >= 0 else words[tile.header + ~m.colour]
                        nw = ne = sw = se = fill
                rgb = pixel.blend(nw, ne, sw, se, x_weight, y_weight)
                if tap < TAPS:
                    red_blue, whole = pixel.add_tap(red_blue, whole, pixel.rounded(rgb))
            if camera and tile.camera:
                rgb = pixel.refocus(pixel.rounded(rgb), red_blue, whole, tile.blur)

            fx, fy = float32(x), float32(y)
            gain = pixel.light(shadow, fx, fy) * pixel.light(highlight, fx, fy)
            r = pixel.expose(red, rgb, gain)
            g = pixel.expose(green, rgb, gain)
            b = pixel.expose(blue, rgb, gain)
            if camera and tile.camera:
                r = pixel.tone(r, tile.tone[0])
                g = pixel.tone(g, tile.tone[1])
                b = pixel.tone(b, tile.tone[2])
            if sigma != 0:
                at = uint32(pixel.noise_start(seed, y) + x)
                r += sigma * noise[at]
                g += sigma * noise[uint32(at + NOISE_CHANNEL_GAP)]
                b += sigma * noise[uint32(at + 2 * NOISE_CHANNEL_GAP)]
            out[0], out[1], out[2] = pixel.quantise(r), pixel.quantise(g), pixel.quantise(b)

    return render_kernel


render_kernel = cuda.jit(cache=True, fastmath=True, **_RENDER_LIMITS)(_renderer(camera=False))
camera_kernel = _kernel(_renderer(camera=True))


@_kernel
def histogram_kernel(image: Any, counts: Any) -> None:
    """Eq. 3 of BBoxCut. A block counts its rows in shared memory, then adds them to `counts`."""
    own = cuda.shared.array((3, 256), int32)
    thread, threads = cuda.threadIdx.x, cuda.blockDim.x
    for value in range(thread, 256, threads):
        own[0, value] = own[1, value] = own[2, value] = 0
    cuda.syncthreads()
    for y in range(cuda.blockIdx.x, image.shape[0], cuda.gridDim.x):
        for x in range(thread, image.shape[1], threads):
            for index in range(3):
                cuda.atomic.add(own, (index, image[y, x, index]), 1)
    cuda.syncthreads()
    for value in range(thread, 256, threads):
        for index in range(3):
            cuda.atomic.add(counts, (index, value), own[index, value])


@_kernel
def dominant_kernel(counts: Any, header: Any) -> None:
    """Eq. 4 and 5, on 3 x 2 threads: each channel's mode over 0..255 and over 1..254."""
    modes = cuda.shared.array((2, 3), int32)
    index, margin = cuda.threadIdx.x, cuda.threadIdx.y
    mode = most = -1
    for value in range(margin, 256 - margin):
        if counts[index, value] > most:
            mode, most = value, counts[index, value]
    modes[margin, index] = mode
    cuda.syncthreads()
    if index == 0:
        header[margin] = pixel.pack(modes[margin, 0], modes[margin, 1], modes[margin, 2])


@_kernel
def paint_kernel(image: Any, masks: Any, header: Any) -> None:
    """Eq. 9. A thread owns a pixel, so that where masks overlap the later one always wins."""
    x, y = cuda.grid(2)
    for number in range(len(masks)):
        mask = masks[number]
        if pixel.centre_inside(x, y, mask.left, mask.top, mask.right, mask.bottom):
            colour = mask.colour if mask.colour >= 0 else header[~mask.colour]
            for index in range(3):
                image[y, x, index] = pixel.channel(colour, index)


@_kernel
def shrink_kernel(source: Any, source_width: int, level: Any, width: int) -> None:
    x, y = cuda.grid(2)
    source_height, height = source.shape[0], level.shape[0]
    if x >= width or y >= height:
        return
    left, right = pixel.area_span(x, source_width, width)
    top, bottom = pixel.area_span(y, source_height, height)
    red = green = blue = int64(0)
    for source_x in range(left, right):
        down_red = down_green = down_blue = int64(0)
        for source_y in range(top, bottom):
            weight = int64(pixel.area_weight(y, source_y, source_height, height))
            down_red += weight * int64(source[source_y, source_x, 0])
            down_green += weight * int64(source[source_y, source_x, 1])
            down_blue += weight * int64(source[source_y, source_x, 2])
        weight = int64(pixel.area_weight(x, source_x, source_width, width))
        red += weight * int64(pixel.area_column(down_red))
        green += weight * int64(pixel.area_column(down_green))
        blue += weight * int64(pixel.area_column(down_blue))
    level[y, x] = pixel.pack(pixel.area_mean(red), pixel.area_mean(green), pixel.area_mean(blue))


def _grid(width: int, height: int) -> tuple[int, int]:
    return -(-width // BLOCK[0]), -(-height // BLOCK[1])


def render(
    words: Any, tiles: Any, masks: Any, noise: Any, images: Any, stream: Any, camera: bool = True
) -> None:
    """Draw a batch (batch, height, width, 3) in one launch. `camera` says if any tile has one."""
    _, height, width, _ = images.shape
    grid = *_grid(width, -(-height // ROWS_A_THREAD)), len(tiles)
    kernel = camera_kernel if camera else render_kernel
    kernel[grid, BLOCK, stream](words, tiles, masks, noise, images)


def dominant_colours(image: Any, counts: Any, header: Any, stream: Any) -> None:
    """Write an RGB image's two dominant colours to `header`. `counts` (3, 256) must be zero."""
    blocks = -(-image.shape[0] // _HISTOGRAM_ROWS_A_BLOCK)
    histogram_kernel[blocks, _HISTOGRAM_THREADS, stream](image, counts)
    dominant_kernel[1, (3, 2), stream](counts, header)


def paint(image: Any, masks: Any, header: Any, stream: Any) -> None:
    paint_kernel[_grid(image.shape[1], image.shape[0]), BLOCK, stream](image, masks, header)


def shrink(source: Any, source_width: int, level: Any, width: int, stream: Any) -> None:
    shrink_kernel[_grid(width, len(level)), BLOCK, stream](source, source_width, level, width)
