"""Finding the scale at which a photo's heads have the size that the model knows best.

Glance at the whole photo, and then at the training resolution. If neither shows sure heads of the
right size, take the surest of all octaves, and rescale it until the boxes have that size.
"""

import math
from functools import cache, partial

from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.glance import Glance, glance, spots_with_ground
from wheatedge.inference.source import ImageSource
from wheatedge.inference.view import View

_SURE, _ENOUGH_EVIDENCE = 0.12, 0.7
"""A confidence, and a sum of evidence, that leaves and soil seldom reach."""
_SMALLEST_HEAD, _LARGEST_HEAD = 12, 600
"""The range of the search, in a photo's own pixels."""
_AIM, _SLACK = 1.1, 1.27
"""Heads shown too small are lost, while a little too large does no harm."""
_SMALLEST_AT_A_SITE = 0.75
"""Heads differ this much between sites, so it does not disprove a scale that is likely right."""
_TILES, _TILES_AN_OCTAVE, _MOST_STEPS = 4, 2, 4


def choose_view(
    runtime: Runtime, source: ImageSource, expected_scale: float | None
) -> tuple[View, bool]:
    """The view to count in, and whether any heads were seen. If none were, it is only a guess."""
    info, long_side = runtime.info, max(source.width, source.height)
    whole = min(info.input_size, max(info.source_size) * info.source_scale) / long_side
    if long_side == max(info.source_size):
        whole = info.source_scale  # Like a training image, even if that takes several tiles.
    lowest = min(info.object_size / min(_LARGEST_HEAD, long_side / 4), info.source_scale)
    highest = max(info.object_size / _SMALLEST_HEAD, info.source_scale)
    spots = cache(partial(spots_with_ground, source))
    view_at = cache(partial(View, runtime, source))

    def glance_at(scale: float, tiles: int = _TILES, twice: bool = True) -> Glance:
        return glance(view_at(min(max(scale, lowest), highest)), spots, tiles, twice)

    guesses = [whole, info.source_scale] if whole < info.source_scale else [whole]
    for guess in [expected_scale] if expected_scale else guesses:
        # Seen whole or smaller, it is no more enlarged than a training image: one look will do.
        first = glance_at(guess, twice=guess > whole)
        is_trusted = expected_scale or guess == whole >= info.source_scale
        smallest = _SMALLEST_AT_A_SITE if is_trusted else _AIM / _SLACK
        if first.confidence >= _SURE and smallest <= first.size <= _AIM * _SLACK:
            return first.view, True
    if not first.evidence and long_side == info.input_size:
        return first.view, False  # A camera's empty frames must not each pay for a search.

    start = first.view.scale
    octaves = range(math.ceil(math.log2(lowest / start)), int(math.log2(highest / start)) + 1)
    others = (glance_at(start * 2.0**octave, _TILES_AN_OCTAVE) for octave in octaves if octave)
    best = first if first.confidence >= _SURE else max([first, *others], key=lambda g: g.confidence)
    best = best if best is first else glance_at(best.view.scale)
    for _ in range(_MOST_STEPS):
        if 1 / _SLACK <= best.size / _AIM <= _SLACK:
            break
        # A sure glance at half the scale or more has already been the second look.
        twice = best.confidence < _SURE or best.size < _AIM / 2
        rescaled = glance_at(best.view.scale * _AIM / best.size, twice=twice)
        if rescaled.confidence < min(best.confidence, _SURE):
            break
        best = rescaled
    return (best.view, True) if best.evidence >= _ENOUGH_EVIDENCE else (first.view, False)
