"""An image as the network sees it at one scale."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.detections import Detections
from wheatedge.export.runtime.base import RawOutputs, Runtime
from wheatedge.inference.seams import join
from wheatedge.inference.source import (
    ArraySource,
    ImageSource,
    centred_on_valid,
    level_for,
    read_masked,
)
from wheatedge.inference.tiles import Tile, divide, whole
from wheatedge.kernels.records import PAD
from wheatedge.metrics.matching import box_iou
from wheatedge.model_info import ModelInfo

_OVERLAP_IN_HEADS = 1.5
_SECOND_LOOK = 0.6
_FULL_SHARE = 0.6
"""A tile with heads in this share of its queries is split. The network spends some queries on
leaves and repeated boxes, so it misses heads well before all of them are used."""
_MOST_HEADS_DEEP = 4
"""A tile too small to hold that many heads in this many layers is not split, whatever is found."""


class View:
    """Runs tiles on demand, each once. Tiles and their boxes are in a reduced level's pixels.

    Invalid pixels are shown as padding. A tile with no valid pixel is never run, and a box whose
    centre is on an invalid pixel is dropped.
    """

    def __init__(self, runtime: Runtime, source: ImageSource, scale: float) -> None:
        self._runtime, self._source, self.info, self.scale = runtime, source, runtime.info, scale
        (*_, width, height), self._reduction = level_for(source, scale)
        self.zoom = scale * self._reduction
        """Network pixels to one pixel of the level."""
        self._found: dict[Tile, Detections] = {}
        self._confirmed: dict[Tile, Detections] = {}
        self._queries = math.inf
        self.tiles = self._divide(whole(width, height), round(self.info.input_size / self.zoom))
        """They cover the whole image, its invalid parts included."""

    def valid_share(self, tile: Tile) -> float:
        valid = self._valid(tile)
        return 1.0 if valid is None else np.count_nonzero(valid) / valid.size

    def look(self, tile: Tile) -> Detections:
        """All that the network finds in the tile, whatever its score."""
        return self.look_at_all([tile])[0]

    def look_at_all(self, tiles: Sequence[Tile]) -> list[Detections]:
        """`look` for each tile, in batches of the size that suits the runtime."""
        waiting = [tile for tile in tiles if tile not in self._found and self.valid_share(tile)]
        for first in range(0, len(waiting), self._runtime.batch_size):
            batch = waiting[first : first + self._runtime.batch_size]
            images = [self.render(tile) for tile in batch]
            outputs = self._runtime.run(np.concatenate(images) if images[1:] else images[0])
            self._queries = outputs.scores.shape[1]
            for index, tile in enumerate(batch):
                self._found[tile] = self._locate(outputs.of(index), tile)
        return [self._found.get(tile) or Detections.empty() for tile in tiles]

    def look_twice(self, tiles: Sequence[Tile]) -> list[Detections]:
        """`look_at_all`, with no box scored higher than it is when its tile is shown smaller.

        Enlarged grass or soil can look like heads at one scale. Real heads stay where they are.
        """
        for tile, found in zip(tiles, self.look_at_all(tiles), strict=True):
            if tile not in self._confirmed and len(found.above(self.info.threshold)):
                part = ArraySource(
                    self._source.read(tile.window, self._reduction), self._valid(tile)
                )
                again = View(self._runtime, part, _SECOND_LOOK * self.zoom).detect(threshold=0)
                is_same = box_iou(found.boxes_xyxy - tile.window[:2] * 2, again.boxes_xyxy) > 0.5
                scores = (is_same * again.scores).max(axis=1, initial=0)
                self._confirmed[tile] = replace(found, scores=np.minimum(found.scores, scores))
        return [self._confirmed.get(tile) or self.look(tile) for tile in tiles]

    def detect(self, threshold: float, twice: bool = False) -> Detections:
        """Every head that scores at least `threshold`, best first, in the image's own pixels."""
        tiles = self._split_full(self.tiles)
        found = join(tiles, self.look_twice(tiles) if twice else self.look_at_all(tiles))
        found = found.above(threshold)
        found = found[np.argsort(-found.scores, kind="stable")]
        return Detections(found.boxes_xyxy * self._reduction, found.scores, found.labels)

    def render(self, tile: Tile) -> NDArray[np.uint8]:
        """The network's input for the tile, as a batch of one."""
        pixels: np.ndarray = read_masked(self._source, tile.window, self._reduction)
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

    def _valid(self, tile: Tile) -> NDArray[np.bool_] | None:
        return self._source.valid(tile.window, self._reduction)

    def _divide(self, tile: Tile, side: int) -> list[Tile]:
        return divide(
            tile, side, overlap=round(overlap_for(self.info, side * self.zoom) / self.zoom)
        )

    def _split_full(self, tiles: list[Tile]) -> list[Tile]:
        """Parts keep the scale and are padded: enlarging them would show heads at a wrong size."""
        parts = []
        for tile, found in zip(tiles, self.look_at_all(tiles), strict=True):
            heads = len(found.above(self.info.threshold))
            area_in_heads = math.prod(tile.size) * (self.zoom / self.info.object_size) ** 2
            limit = _FULL_SHARE * self._queries
            if min(heads, _MOST_HEADS_DEEP * area_in_heads) < limit or max(tile.size) < 8:
                parts.append(tile)
            else:
                parts += self._split_full(self._divide(tile, math.ceil(0.6 * max(tile.size)) + 1))
        return parts

    def _shown_size(self, tile: Tile) -> tuple[int, int]:
        width, height = (
            min(max(round(side * self.zoom), 1), self.info.input_size) for side in tile.size
        )
        return width, height

    def _locate(self, outputs: RawOutputs, tile: Tile) -> Detections:
        """One image's outputs, in the level's pixels, less those centred off the valid image."""
        shown = np.array(self._shown_size(tile) * 2, np.float32)
        raw = outputs.boxes_xyxy
        boxes = np.minimum(np.maximum(raw, 0), shown)
        is_on_image = (boxes[:, 2:] > boxes[:, :2]) & (raw[:, :2] + raw[:, 2:] <= 2 * shown[:2])
        boxes *= np.array(tile.size * 2, np.float32) / shown
        keep = is_on_image.all(axis=1) & centred_on_valid(boxes, self._valid(tile))
        boxes += np.array(tile.window[:2] * 2, np.float32)
        return Detections(boxes, outputs.scores, outputs.labels.astype(np.int64))[keep]


def overlap_for(info: ModelInfo, side: float) -> float:
    """The least that two tiles of this side share, both in network pixels."""
    return min(_OVERLAP_IN_HEADS * info.object_size, side / 3)
