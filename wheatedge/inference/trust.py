"""Whether a count can be trusted, from the pixels and from how sure the network was of them.

A flaw in the pixels only marks a count, since the network sees through many. The count is withheld
when the network is at a loss too. `wheatedge bench trust` measures how well that works.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.data.dataset import spread
from wheatedge.data.images import image_size
from wheatedge.detections import Detections
from wheatedge.inference.looks import Looks, looks_of
from wheatedge.inference.source import ImageSource, open_source
from wheatedge.model_info import ModelInfo

HEAD_MM = 22
"""The median side of a GWHD box: 72 pixels, at the middle of its 0.2 to 0.4 mm a pixel."""
SIZE_SLACK = 2
"""Heads differ between sites and varieties by less than this factor."""
_FEWEST_TO_MEASURE, _SMALLEST_HEAD = 3, 10
_WEAK_ODDS, _SURE_ODDS = 0.3, 1.5
"""A box's score is middling between these multiples of the threshold's odds."""
_STRAYS, _SOMETHING = 2, 0.85
"""Middling boxes that any tile may have; and a doubt that leaves and soil do not raise."""
_COMPARED = ("least_sharpness", "streaks", "red", "blue")
_LEAST_DOUBT_MARGIN, _LEAST_LOOKS_MARGIN, _MOST_READ = 0.15, 0.2, 64
_DIM, _DARK, _BLOWN, _FLAT, _SOFT = 20, 4, 0.5, 0.009, 0.45
_HIDDEN = 0.12
"""The shadows between plants seldom hide this share of a photo."""


@dataclass(frozen=True)
class Verdict:
    withheld: str | None = None
    """Why there is no count, if there is none."""
    checks: tuple[str, ...] = ()
    """Reasons to doubt the count. What varies between photos comes last, in brackets."""


def kind_of(reason: str) -> str:
    """A reason without the part that varies between photos."""
    return reason.partition(" (")[0]


def judge(
    source: ImageSource,
    found: Detections,
    scale: float,
    info: ModelInfo,
    *,
    has_scale: bool = True,
    mm_per_pixel: float | None = None,
) -> Verdict:
    """`found` is unthresholded, and was found at `scale`. Without `has_scale`, that was a guess."""
    usual, heads = info.usual or {}, found.above(info.threshold)
    looks = looks_of(source, info.object_size / scale)
    pixels = source.width * source.height * looks.ground
    doubt = _doubt(found, usual.get("threshold", info.threshold), _tiles(pixels, scale, info))
    is_unsure = doubt > usual.get("most_doubt", 1)
    is_lost = not has_scale or not len(heads)

    flaws = _flaws(looks, is_lost)
    side = head_side(heads) or (mm_per_pixel and HEAD_MM / mm_per_pixel)
    if side and side < min(_SMALLEST_HEAD, info.object_size / info.source_scale / SIZE_SLACK):
        flaws.append(f"heads too small ({int(side)} pixels)")
    if flaws and (is_lost or is_unsure):
        return Verdict(flaws[0])
    if not has_scale and doubt > max(_SOMETHING, usual.get("most_doubt", 0)):
        return Verdict("something is there, but no scale shows clear heads")
    # Where the pixels are strange too, less doubt is enough.
    is_strange = doubt > usual.get("doubt", 1) and any(
        abs(getattr(looks, name) - usual[name]) > usual[f"{name}_margin"] for name in _COMPARED
    )
    unlike = ["unlike the training photos"] * (is_unsure or is_strange)
    # Heads under a smear or a shadow vanish, and leave the others' scores as they were.
    hidden = ["partly hidden"] * (looks.hidden > usual.get("most_hidden", 1) and not is_lost)
    misfit = check_size(heads, mm_per_pixel, "the ground scale")
    return Verdict(None, (*flaws, *unlike, *hidden, *misfit))


def with_usual(info: ModelInfo, found: Sequence[Detections], photos: Sequence[Path]) -> ModelInfo:
    """`info`, with what is usual in these validation photos and their unthresholded boxes."""
    doubts = [
        _doubt(boxes, info.threshold, _tiles(math.prod(image_size(photo)), info.source_scale, info))
        for boxes, photo in zip(found, photos, strict=True)
    ]
    side = info.object_size / info.source_scale
    looks = [_looks_in(path, path.stat().st_mtime_ns, side) for path in spread(photos, _MOST_READ)]
    # With a threshold of its own, this stays true when the model is given another.
    usual: dict[str, Any] = {"threshold": info.threshold, "doubt": np.median(doubts)}
    # The least margins are for a handful of photos, which would show too narrow a range.
    usual["most_doubt"] = max(np.quantile(doubts, 0.96), np.median(doubts) + _LEAST_DOUBT_MARGIN)
    usual["most_hidden"] = max(np.quantile([each.hidden for each in looks], 0.96), _HIDDEN)
    for name in _COMPARED:
        values = [getattr(each, name) for each in looks]
        usual[name] = np.mean(values)
        usual[f"{name}_margin"] = max(3 * float(np.std(values)), _LEAST_LOOKS_MARGIN)
    return replace(info, usual={name: float(value) for name, value in usual.items()})


@lru_cache(_MOST_READ)
def _looks_in(photo: Path, _modified: int, head_side: float) -> Looks:
    """Training asks again for each model that it keeps."""
    return looks_of(open_source(photo), head_side)


def head_side(heads: Detections) -> float | None:
    """The median square root of a box's area. None if there are too few to tell."""
    if len(heads) < _FEWEST_TO_MEASURE:
        return None
    return float(np.median((heads.boxes_xyxy[:, 2:] - heads.boxes_xyxy[:, :2]).prod(axis=1))) ** 0.5


def check_size(heads: Detections, mm_per_pixel: float | None, figure: str) -> list[str]:
    """A reason, if the size of the heads belies the user's `figure`, which gave `mm_per_pixel`."""
    side_mm = (head_side(heads) or 0) * (mm_per_pixel or 0)
    if not side_mm or 1 / SIZE_SLACK < side_mm / HEAD_MM < SIZE_SLACK:
        return []
    return [f"heads do not fit {figure} (they would be {side_mm:.3g} mm, not about {HEAD_MM})"]


def _tiles(pixels: float, scale: float, info: ModelInfo) -> float:
    return max(1, pixels * (scale / info.input_size) ** 2)


def _doubt(found: Detections, threshold: float, tiles: float) -> float:
    """The share of the boxes that have middling scores, lowered if the boxes are few."""
    weak, sure = (
        len(found.above(odds * threshold / (odds * threshold + 1 - threshold)))
        for odds in (_WEAK_ODDS, _SURE_ODDS)
    )
    return (weak - sure) / (weak + _STRAYS * tiles)


def _flaws(looks: Looks, is_lost: bool) -> list[str]:
    flaws = {
        # The network sees far into the dusk, but a lens cap at a high gain is as light as that.
        "dark": looks.light < (_DIM if is_lost else _DARK),
        "blown out": looks.white > _BLOWN,
        "blurred": looks.sharpness < _SOFT,
        "hardly any detail": looks.contrast < _FLAT,
    }
    return [flaw for flaw, is_there in flaws.items() if is_there]
