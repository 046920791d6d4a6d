"""A photo as the network sees it at one scale."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.detections import Detections
from wheatedge.export.runtime.base import RawOutputs, Runtime
from wheatedge.inference.seams import join
from wheatedge.inference.tiles import Tile, divide, whole
from wheatedge.kernels.records import PAD
from wheatedge.model_info import ModelInfo

_OVERLAP_IN_HEADS = 2.5
_FULL_SHARE = 0.6
"""Queries also go to leaves and doubles, so heads are lost well before every query is a head."""
_MOST_HEADS_DEEP = 4
"""No canopy shows more layers of heads than this; it ends the splitting for a confused model."""


class Pyramid:
    """A photo and its halvings, each made once. Halving first makes any shrink fast and smooth."""

    def __init__(self, image: NDArray[np.uint8]) -> None:
        self.height, self.width = image.shape[:2]
        self._levels: list[np.ndarray] = [image]

    def level_for(self, scale: float) -> tuple[np.ndarray, int]:
        """The smallest level with at least `scale` of the photo's size, and what divides it."""
        depth = max(0, int(math.log2(min(1 / scale, self.width, self.height))))
        while len(self._levels) <= depth:
            height, width = (side // 2 for side in self._levels[-1].shape[:2])
            even = self._levels[-1][: 2 * height, : 2 * width]
            self._levels.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
        return self._levels[depth], 2**depth


class View:
    """Runs tiles on demand, each once. Tiles and their boxes are in a pyramid level's pixels."""

    def __init__(self, runtime: Runtime, pyramid: Pyramid, scale: float) -> None:
        self._runtime, self.info, self.scale = runtime, runtime.info, scale
        self._pixels, self._reduction = pyramid.level_for(scale)
        self.zoom = scale * self._reduction
        """Network pixels to one pixel of the level."""
        self._found: dict[Tile, Detections] = {}
        self._queries = 0
        height, width = self._pixels.shape[:2]
        self.tiles = self._divide(whole(width, height), round(self.info.input_size / self.zoom))

    def look(self, tile: Tile) -> Detections:
        if tile not in self._found:
            outputs = self._runtime.run(self.render(tile))
            self._queries = outputs.scores.shape[1]
            self._found[tile] = self._locate(outputs, tile)
        return self._found[tile]

    def look_from_afar(self, tile: Tile, factor: float) -> Detections:
        """As `look`, with the tile shown smaller by `factor`."""
        left, top, right, bottom = tile.window
        part = View(
            self._runtime, Pyramid(self._pixels[top:bottom, left:right]), factor * self.zoom
        )
        found = part.detect(threshold=0)
        return Detections(
            found.boxes_xyxy + np.array([left, top] * 2, np.float32), found.scores, found.labels
        )

    def detect(self, threshold: float) -> Detections:
        """Every head that scores at least `threshold`, best first, in the photo's own pixels."""
        tiles = [part for tile in self.tiles for part in self._split_while_full(tile)]
        found = join(tiles, [self.look(tile) for tile in tiles]).above(threshold)
        found = found[np.argsort(-found.scores, kind="stable")]
        return Detections(found.boxes_xyxy * self._reduction, found.scores, found.labels)

    def _divide(self, tile: Tile, side: int) -> list[Tile]:
        return divide(
            tile, side, overlap=round(overlap_for(self.info, side * self.zoom) / self.zoom)
        )

    def _split_while_full(self, tile: Tile) -> list[Tile]:
        """Parts keep the scale and are padded: enlarging them would show heads at a wrong size."""
        heads = np.count_nonzero(self.look(tile).scores >= self.info.threshold)
        room = _MOST_HEADS_DEEP * math.prod(tile.size) * (self.zoom / self.info.object_size) ** 2
        limit = _FULL_SHARE * self._queries
        if heads < limit or room < limit or max(tile.size) < 8:
            return [tile]
        parts = self._divide(tile, math.ceil(0.6 * max(tile.size)) + 1)
        return [leaf for part in parts for leaf in self._split_while_full(part)]

    def _shown_size(self, tile: Tile) -> tuple[int, int]:
        width, height = (
            min(max(round(side * self.zoom), 1), self.info.input_size) for side in tile.size
        )
        return width, height

    def render(self, tile: Tile) -> NDArray[np.uint8]:
        left, top, right, bottom = tile.window
        pixels = self._pixels[top:bottom, left:right]
        width, height = self._shown_size(tile)
        if (width, height) != tile.size:
            # Blur loses heads: only a real shrink needs the smoothing that linear sampling gives.
            method = cv2.INTER_CUBIC if self.zoom > 0.85 else cv2.INTER_LINEAR
            pixels = cv2.resize(pixels, (width, height), interpolation=method)
        side = self.info.input_size
        if (width, height) != (side, side):
            pixels = cv2.copyMakeBorder(
                pixels, 0, side - height, 0, side - width, cv2.BORDER_CONSTANT, value=[PAD] * 3
            )
        return np.ascontiguousarray(pixels)[None]

    def _locate(self, outputs: RawOutputs, tile: Tile) -> Detections:
        shown = np.array(self._shown_size(tile) * 2, np.float32)
        raw = outputs.boxes_xyxy[0]
        boxes = np.minimum(np.maximum(raw, 0), shown)
        is_on_photo = (boxes[:, 2:] > boxes[:, :2]) & (raw[:, :2] + raw[:, 2:] <= 2 * shown[:2])
        boxes *= np.array(tile.size * 2, np.float32) / shown
        boxes += np.array(tile.window[:2] * 2, np.float32)
        found = Detections(boxes, outputs.scores[0], outputs.labels[0].astype(np.int64))
        return found[is_on_photo.all(axis=1)]


def overlap_for(info: ModelInfo, side: float) -> float:
    """The least that two tiles of this side share, both in network pixels."""
    return min(_OVERLAP_IN_HEADS * info.object_size, side / 3)
