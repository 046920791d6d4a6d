"""A tile's colour matrix, shadow, highlight and noise."""

import math
from typing import Any

from wheatedge.augment.draws import between, chance, compiled, either_way, unit

_PIVOT = 80.0
"""Contrast turns about a canopy's usual grey. About mid-grey it would crush dark photos."""


@compiled
def _draw_colour(rng: Any, recipe: Any, matrix: Any) -> None:
    """Hue, saturation, value, contrast and brightness, in that order, as one 3 x 4 matrix.

    Hue turns a colour about the grey axis, and saturation scales its distance from that axis.
    """
    strength = 1.0 if chance(rng, recipe.p_colour) else 0.0
    hue = math.radians(either_way(rng, strength * recipe.hue))
    saturation = 1 + either_way(rng, strength * recipe.saturation)
    value = 1 + either_way(rng, strength * recipe.value)
    contrast = 1 + either_way(rng, strength * recipe.contrast)
    brightness = 255 * either_way(rng, strength * recipe.brightness)
    kept, turned = saturation * math.cos(hue), saturation * math.sin(hue) / math.sqrt(3)
    grey, gain = (1 - kept) / 3, value * contrast
    for row in range(3):
        matrix[4 * row + row] = gain * (grey + kept)
        matrix[4 * row + (row + 1) % 3] = gain * (grey - turned)
        matrix[4 * row + (row + 2) % 3] = gain * (grey + turned)
        matrix[4 * row + 3] = _PIVOT * (1 - contrast) + brightness


@compiled
def _draw_spot(rng: Any, size: int, change: float, spot: Any) -> None:
    """An ellipse anywhere in the output, from a round patch to a band across it."""
    x, y, angle = unit(rng) * size, unit(rng) * size, unit(rng) * math.pi
    short, long = size * between(rng, (0.1, 0.35)), size * between(rng, (0.3, 1.0))
    cos, sin = math.cos(angle), math.sin(angle)
    spot[0] = change
    spot[1], spot[2], spot[3] = cos / short, sin / short, -(cos * x + sin * y) / short
    spot[4], spot[5], spot[6] = -sin / long, cos / long, (sin * x - cos * y) / long


@compiled
def draw_look(rng: Any, recipe: Any, size: int, tile: Any) -> None:
    _draw_colour(rng, recipe, tile.colour)
    shadow = between(rng, recipe.shadow) * chance(rng, recipe.p_shadow)
    _draw_spot(rng, size, -shadow, tile.shadow)
    highlight = between(rng, recipe.highlight) * chance(rng, recipe.p_highlight)
    _draw_spot(rng, size, highlight, tile.highlight)
    tile.noise = between(rng, recipe.noise) * chance(rng, recipe.p_noise)
    tile.noise_seed = int(unit(rng) * 2**30)
