"""Finding the scale at which a photo's heads look as they did in training.

A network shown heads of a wrong size still draws boxes near the size that it knows, and is less
sure of them. So confidence finds the right octave, and box size then says only which way to go.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.evidence import Evidence, gather, holds_up
from wheatedge.inference.source import ImageSource
from wheatedge.inference.view import View
from wheatedge.model_info import ModelInfo

_SURE = 0.12
"""A confidence that leaves and soil do not reach, unless they are much enlarged."""
_FEW_HEADS = 4
_SMALLEST_HEAD, _LARGEST_HEAD = 12, 600
"""The range of the search, in a photo's own pixels."""
_MOST_BLIND_ZOOM = 2.2
_GLANCE_TILES = 2
_MOST_STEPS = 4
_AIM = 1.06
"""The size to settle on. Heads shown too small are lost; a little too large does no harm."""
_GAIN = 2.5
"""Box size moves about this many times less than the scale does, in logarithms."""


class Guess(NamedTuple):
    scale: float
    sizes: tuple[float, float]
    """If this is the first guess, and its heads' size is within these, no search is made."""
    reach: float
    """A search that ends within this factor of the guess confirms it."""
    hold: float
    """Shrinking the photo from here can lose heads, so must raise confidence by this factor."""


def _likely(scale: float) -> Guess:
    """Wide limits: head size differs twofold between sites, and the model was trained on that."""
    return Guess(scale, sizes=(0.85, 1.4), reach=1.35, hold=1.35)


def choose_view(runtime: Runtime, photo: ImageSource, expected_scale: float | None) -> View:
    info, long_side = runtime.info, max(photo.width, photo.height)
    view_at = cache(lambda scale: View(runtime, photo, scale))
    guesses = _guesses(info, photo, expected_scale)
    first = gather(view_at(guesses[0].scale))
    smallest, largest = guesses[0].sizes
    # Seen no larger than a training image, a photo is not much enlarged, and is spared the test.
    usual_side = max(info.input_size, max(info.source_size) * info.source_scale)
    is_usual = long_side * first.view.scale <= usual_side + 1
    is_sure = first.confidence >= _SURE and (is_usual or holds_up(first.view))
    if is_sure and smallest <= first.size <= largest:
        return first.view
    # A camera's frames are often empty, and must not each pay for a search.
    if first.heads < _FEW_HEADS and long_side == info.input_size and first.view.scale == 1:
        return first.view

    largest_head = max(_SMALLEST_HEAD, min(_LARGEST_HEAD, long_side / 4))
    limits = info.object_size / largest_head, info.object_size / _SMALLEST_HEAD
    # A large photo is often soft already. Enlarged, its blurs look like heads at every scale.
    is_large = long_side > max(info.source_size)
    most_blind = _MOST_BLIND_ZOOM * info.source_scale
    blind_limits = limits[0], min(limits[1], most_blind) if is_large else limits[1]
    start = first if is_sure else _surest_octave(view_at, first.view.scale, blind_limits)
    if start is None or start.heads < _FEW_HEADS:
        return first.view
    scale = _settle(view_at, start.view.scale, limits)
    nearest = min(guesses, key=lambda guess: _distance(guess, scale))
    found = gather(view_at(nearest.scale if _distance(nearest, scale) <= 1 else scale))
    if found.view.scale > start.view.scale and not holds_up(found.view):
        return start.view
    is_shrunk = found.view.scale < first.view.scale
    is_held = is_shrunk and found.confidence < guesses[0].hold * first.confidence
    return first.view if is_held else found.view


def _guesses(info: ModelInfo, photo: ImageSource, expected_scale: float | None) -> list[Guess]:
    """The scales that the photo's size suggests, likeliest first."""
    if expected_scale:
        return [_likely(min(expected_scale, info.object_size / _SMALLEST_HEAD))]
    (short, long), (source_short, source_long) = (
        sorted(size) for size in ((photo.width, photo.height), info.source_size)
    )
    if (short, long) == (source_short, source_long):
        return [_likely(info.source_scale)]
    # More ground holds more sizes of head, and one scale must serve the smallest too.
    ground_scale = info.source_scale * (_AIM if long > source_long else 1)
    same_ground_resolution = Guess(ground_scale, sizes=(0.95, 1.2), reach=1.2, hold=0)
    if long == info.input_size:
        return [_likely(1), same_ground_resolution]
    as_copy = info.source_scale * source_long / long
    is_same_shape = math.isclose(short / long, source_short / source_long, rel_tol=0.02)
    if is_same_shape and as_copy <= info.object_size / _SMALLEST_HEAD:
        # A larger photo of this shape may instead hold more ground, and so smaller heads.
        return [_likely(as_copy)._replace(sizes=(0.95, 1.4)), same_ground_resolution]
    return [same_ground_resolution]


def _distance(guess: Guess, scale: float) -> float:
    return abs(math.log(scale / guess.scale, guess.reach))


def _surest_octave(
    view_at: Callable[[float], View], scale: float, limits: tuple[float, float]
) -> Evidence | None:
    lowest, highest = (math.log2(limit * _AIM / scale) for limit in limits)
    octaves = [each for each in range(math.ceil(lowest), math.floor(highest) + 1) if each]
    glances = [gather(view_at(scale * 2.0**each), _GLANCE_TILES) for each in octaves]
    glances.sort(key=lambda glance: -glance.confidence)
    return next((g for g in glances if g.confidence >= _SURE and holds_up(g.view)), None)


def _settle(view_at: Callable[[float], View], scale: float, limits: tuple[float, float]) -> float:
    """Step the way that box size points, until it passes the training size or trust runs out."""
    here = gather(view_at(scale))
    for _ in range(_MOST_STEPS):
        error = math.log(here.size / _AIM)
        step = min(max(math.exp(-_GAIN * error), 0.5), 2)
        scale = min(max(here.view.scale * step, limits[0]), limits[1])
        if abs(math.log(scale / here.view.scale)) < 0.1:
            break
        there = gather(view_at(scale))
        if there.confidence < _SURE:
            break
        next_error = math.log(there.size / _AIM)
        if error * next_error < 0:
            share = error / (error - next_error)
            return here.view.scale * (scale / here.view.scale) ** share
        here = there
    return here.view.scale
