"""Where a source image lies in a tile, and where its boxes go.

Rectangles are xyxy tuples, and an affine map is the tuple (xx, xy, x0, yx, yy, y0).
"""

import math
from typing import Any

from wheatedge.augment.draws import chance, compiled, either_way, log_between, unit

Rectangle = tuple[float, float, float, float]
Affine = tuple[float, float, float, float, float, float]


@compiled
def area(r: Rectangle) -> float:
    return max(r[2] - r[0], 0.0) * max(r[3] - r[1], 0.0)


@compiled
def intersect(a: Rectangle, b: Rectangle) -> Rectangle:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


@compiled
def box_at(boxes: Any, index: int) -> Rectangle:
    return boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]


@compiled
def invert(m: Affine) -> Affine:
    determinant = m[0] * m[4] - m[1] * m[3]
    xx, xy = m[4] / determinant, -m[1] / determinant
    yx, yy = -m[3] / determinant, m[0] / determinant
    return xx, xy, -xx * m[2] - xy * m[5], yx, yy, -yx * m[2] - yy * m[5]


@compiled
def move(m: Affine, r: Rectangle, corners: bool) -> Rectangle:
    """Enclose a moved rectangle's corners, or else its inscribed ellipse."""
    x, y = (r[0] + r[2]) / 2, (r[1] + r[3]) / 2
    half_width, half_height = (r[2] - r[0]) / 2, (r[3] - r[1]) / 2
    xx, xy = abs(m[0]) * half_width, abs(m[1]) * half_height
    yx, yy = abs(m[3]) * half_width, abs(m[4]) * half_height
    reach_x = xx + xy if corners else math.sqrt(xx * xx + xy * xy)
    reach_y = yx + yy if corners else math.sqrt(yx * yx + yy * yy)
    x, y = m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y


@compiled
def _draw_centre(rng: Any, side: float, reach: float, spread: float, shift: bool) -> float:
    """Along one side of the source, the point under the middle of a window of this reach.

    The window stays inside the source if it can. `spread` is how far its rotation widened it.
    """
    where = either_way(rng, 1.0)
    if 2 * reach <= side:
        return side / 2 + where * (side / 2 - reach)
    return side / 2 + (where if shift else 1.0) * max(reach / spread - side / 2, 0.0)


@compiled
def draw_zoom(
    rng: Any, recipe: Any, view: tuple[float, float], tile: Rectangle, is_empty: bool
) -> float:
    """`view` is the source's size at zoom 1."""
    if recipe.p_wide_rescale and is_empty:
        # Shrunk into a corner of the tile, it would teach only that padding is empty.
        filling = max(tile[2] - tile[0], tile[3] - tile[1]) / max(view)
        least, most = recipe.wide_rescale
        return log_between(rng, (min(max(least, filling), most), most))
    if recipe.p_wide_rescale and chance(rng, recipe.p_wide_rescale):
        return log_between(rng, recipe.wide_rescale)
    return log_between(rng, recipe.rescale) if chance(rng, recipe.p_rescale) else 1.0


@compiled
def draw_placement(
    rng: Any,
    recipe: Any,
    source: tuple[float, float],
    view: tuple[float, float],
    zoom: float,
    tile: Rectangle,
) -> Affine:
    """The map from source to output. `view` is the source's size at zoom 1."""
    angle = math.radians(either_way(rng, recipe.rotation)) if chance(rng, recipe.p_rotate) else 0.0
    cos, sin = math.cos(angle), math.sin(angle)
    if chance(rng, recipe.p_quarter_turn):
        for _ in range(int(4 * unit(rng))):
            cos, sin = -sin, cos
    flip_x = -1.0 if chance(rng, recipe.p_flip_horizontal) else 1.0
    flip_y = -1.0 if chance(rng, recipe.p_flip_vertical) else 1.0

    half_width, half_height = (tile[2] - tile[0]) / 2 / zoom, (tile[3] - tile[1]) / 2 / zoom
    reach_x = abs(cos) * half_width + abs(sin) * half_height
    reach_y = abs(sin) * half_width + abs(cos) * half_height
    spread = abs(cos) + abs(sin)
    x = _draw_centre(rng, view[0], reach_x, spread, recipe.shift != 0)
    y = _draw_centre(rng, view[1], reach_y, spread, recipe.shift != 0)
    if zoom == 1 and angle == 0:
        # On whole pixels the crop is a copy; between them it would be blurred.
        x, y = reach_x + math.floor(x - reach_x + 0.5), reach_y + math.floor(y - reach_y + 0.5)

    xx, xy = zoom * cos * flip_x, -zoom * sin * flip_y
    yx, yy = zoom * sin * flip_x, zoom * cos * flip_y
    x0 = (tile[0] + tile[2]) / 2 - xx * x - xy * y
    y0 = (tile[1] + tile[3]) / 2 - yx * x - yy * y
    scale_x, scale_y = view[0] / source[0], view[1] / source[1]
    return (xx * scale_x, xy * scale_y, x0, yx * scale_x, yy * scale_y, y0)
