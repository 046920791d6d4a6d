"""What a tile's camera does to it: white balance, exposure, tone curves and blur."""

import math
from typing import Any

from wheatedge.augment.draws import between, chance, compiled, either_way, log_between, unit
from wheatedge.kernels.records import TAPS

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_SHARPENED_RADIUS = (1.2, 4.0)
_LUMA = (0.299, 0.587, 0.114)


@compiled
def draw_response(rng: Any, recipe: Any, tile: Any) -> None:
    """Change the tile's colour matrix, and give it tone curves."""
    strength = 1.0 if chance(rng, recipe.p_tone) else 0.0
    slope = log_between(rng, recipe.tone) ** strength
    light = log_between(rng, recipe.dim) if chance(rng, recipe.p_dim) else 1.0
    matrix, spread = tile.colour, strength * recipe.white_balance
    if chance(rng, recipe.p_grey):
        spread = 0.0
        for i in range(4):
            luma = _LUMA[0] * matrix[i] + _LUMA[1] * matrix[4 + i] + _LUMA[2] * matrix[8 + i]
            matrix[i] = matrix[4 + i] = matrix[8 + i] = luma
    for row in range(3):
        gain = light * (1 + either_way(rng, spread))
        for i in range(4):
            matrix[4 * row + i] *= gain
        tile.tone[row] = slope * math.exp(either_way(rng, spread)) - 1
    # At full strength, noise would bury a dim scene.
    tile.noise *= light
    tile.camera = strength > 0


@compiled
def draw_blur(rng: Any, recipe: Any, zoom: float, tile: Any) -> float:
    """Give the tile a blur's taps. Returns the gap between them, which the source must fill."""
    kind, angle, shrunk = unit(rng), 2 * math.pi * unit(rng), min(zoom, 1.0)
    is_defocus = kind < recipe.p_defocus
    is_motion = not is_defocus and kind < recipe.p_defocus + recipe.p_motion
    if is_defocus:
        tile.blur, radius = 1, 2 * shrunk * between(rng, recipe.defocus)
    elif is_motion:
        tile.blur, radius = 1, shrunk * between(rng, recipe.motion) / 2
    elif kind < recipe.p_defocus + recipe.p_motion + recipe.p_sharpen:
        tile.blur, radius = -between(rng, recipe.sharpen), between(rng, _SHARPENED_RADIUS)
    else:
        return 1.0
    # In opposite pairs, so that the blur leaves the heads inside their boxes.
    for pair in range(TAPS // 2):
        share = (2 * pair + 1) / TAPS
        distance = radius * (share if is_motion else math.sqrt(share))
        bearing = angle if is_motion else angle + pair * _GOLDEN_ANGLE
        x, y = round(distance * math.cos(bearing)), round(distance * math.sin(bearing))
        tile.tap_x[2 * pair], tile.tap_x[2 * pair + 1] = x, -x
        tile.tap_y[2 * pair], tile.tap_y[2 * pair + 1] = y, -y
        tile.reach = max(tile.reach, abs(x), abs(y))
    if tile.reach == 0:
        tile.blur = 0
    else:
        tile.camera = 1
    return max(radius * math.sqrt(math.pi / TAPS), 1.0) if is_defocus else 1.0
