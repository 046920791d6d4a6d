"""Whether a count can be trusted, from the pixels and from how sure the network was of them.

A flaw in the pixels only marks a count, since the network sees through many. The count is withheld
when the network is at a loss too. `wheatedge bench trust` measures how well that works.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from wheatedge.data.images import image_size
from wheatedge.detections import Detections
from wheatedge.inference.glance import spots_with_ground
from wheatedge.inference.source import ImageSource, level_for, read_masked, valid_share
from wheatedge.model_info import ModelInfo

HEAD_MM = 22
"""The median side of a GWHD box: 72 pixels, at the middle of its 0.2 to 0.4 mm a pixel."""
SIZE_SLACK = 2
"""Heads differ between sites and varieties by less than this factor."""
_FEWEST_TO_MEASURE, _SMALLEST_HEAD = 3, 10
_WEAK_ODDS, _SURE_ODDS = 0.3, 1.5
"""A box's score is middling between these multiples of the threshold's odds."""
_STRAYS, _SOMETHING = 2, 0.8
"""Middling boxes that any tile may have; and a doubt that leaves and soil do not raise."""
_LEAST_MARGIN = 0.15
_PATCH, _HEAD_IN_PATCH = 64, 27
_DARK, _BLOWN, _FLAT, _SOFT = 4, 0.5, 0.009, 0.45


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
    pixels = source.width * source.height * valid_share(source)
    doubt = _doubt(found, usual.get("threshold", info.threshold), _tiles(pixels, scale, info))
    is_unsure = doubt > usual.get("most_doubt", 1)
    is_lost = not has_scale or not len(heads)

    flaws = _flaws(source, min(1, scale * _HEAD_IN_PATCH / info.object_size))
    side = head_side(heads) or (mm_per_pixel and HEAD_MM / mm_per_pixel)
    if side and side < min(_SMALLEST_HEAD, info.object_size / info.source_scale / SIZE_SLACK):
        flaws.append(f"heads too small ({int(side)} pixels)")
    if flaws and (is_lost or is_unsure):
        return Verdict(flaws[0])
    if not has_scale and doubt > max(_SOMETHING, usual.get("most_doubt", 0)):
        return Verdict("something is there, but no scale shows clear heads")
    unlike = ["unlike the training photos"] * is_unsure
    return Verdict(None, (*flaws, *unlike, *check_size(heads, mm_per_pixel, "the ground scale")))


def with_usual(info: ModelInfo, found: Iterable[Detections], photos: Iterable[Path]) -> ModelInfo:
    """`info`, with what is usual in these validation photos and their unthresholded boxes."""
    doubts = [
        _doubt(boxes, info.threshold, _tiles(math.prod(image_size(photo)), info.source_scale, info))
        for boxes, photo in zip(found, photos, strict=True)
    ]
    # A handful of photos would show too narrow a range.
    most = max(np.quantile(doubts, 0.96), np.median(doubts) + _LEAST_MARGIN)
    # With a threshold of its own, this stays true when the model is given another.
    return replace(info, usual={"threshold": info.threshold, "most_doubt": round(float(most), 4)})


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


def _flaws(source: ImageSource, zoom: float) -> list[str]:
    """From a few patches, so that a large image costs no more than a small one."""
    (*_, width, height), reduction = level_for(source, zoom)
    size = np.minimum(math.ceil(_PATCH / zoom / reduction), (width, height))
    shown = np.ceil(size * zoom * reduction).astype(int).tolist()
    measures = []
    for x, y in (spots_with_ground(source) * (width, height) - size / 2).astype(int).tolist():
        left, top = np.clip((x, y), 0, (width, height) - size).tolist()
        patch = read_masked(source, (left, top, left + size[0], top + size[1]), reduction)
        grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, shown, interpolation=cv2.INTER_AREA).astype(np.float32)
        # Bands of detail about as wide as a grain and as a head, both above a sensor's noise.
        fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.75, 1.5, 3))
        grains, shapes = (fine - middle).std() + 0.01, (middle - coarse).std() + 0.01
        measures.append(
            (grey.mean(), (grey > 250).mean(), shapes / (grey.mean() + 1), grains / shapes)
        )
    light, white, contrast, sharpness = np.median(measures, axis=0)
    flaws = {
        "dark": light < _DARK,
        "blown out": white > _BLOWN,
        "blurred": sharpness < _SOFT,
        "hardly any detail": contrast < _FLAT,
    }
    return [flaw for flaw, is_there in flaws.items() if is_there]
