"""Every random decision for a batch, as plain arrays, drawn from (seed, epoch, sample)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wheatedge.augment import draws, geometry
from wheatedge.augment.camera import draw_blur, draw_response
from wheatedge.augment.draws import compiled
from wheatedge.augment.geometry import Affine, Rectangle, area, intersect
from wheatedge.augment.levels import Levels, octave_for, scaled_sizes
from wheatedge.augment.look import draw_look
from wheatedge.augment.masking import covered_pixels, draw_masks, random_colour
from wheatedge.augment.recipe import Recipe
from wheatedge.augment.settings import settings_of
from wheatedge.data.dataset import Sample
from wheatedge.kernels.records import MASK, ONE, TILE

WINDOW = 32
"""Mosaic partners come from this many neighbours in the epoch's order."""

# Each kind of decision has its own stream, so that recipes which differ in one kind (a study's
# masking arms, say) agree on all the others.
_MOSAIC, _LOOK, _ERASE, _PLACEMENT, _MASKS, _CAMERA, _STREAMS = 0, 1, 2, 4, 8, 12, 16


class Plan(NamedTuple):
    tiles: np.ndarray  # TILE records, in the order of their images
    masks: np.ndarray  # MASK records
    boxes_xyxy: NDArray[np.float32]  # (boxes of all images, 4)
    labels: NDArray[np.int64]
    box_counts: NDArray[np.int64]  # (batch,)
    samples: NDArray[np.int64]  # (batch,)


class Sources(NamedTuple):
    """A data set's labels, as flat arrays. Image i's boxes start at `box_starts[i]`."""

    sizes: NDArray[np.int64]  # (images, 2): width and height
    boxes_xyxy: NDArray[np.float64]
    labels: NDArray[np.int64]
    box_starts: NDArray[np.int64]

    @classmethod
    def of(cls, samples: Sequence[Sample], sizes: Sequence[tuple[int, int]]) -> "Sources":
        return cls(
            np.array(sizes, np.int64),
            np.concatenate([s.boxes_xyxy.reshape(-1, 4) for s in samples]).astype(np.float64),
            np.concatenate([s.labels for s in samples]).astype(np.int64),
            np.cumsum([0, *(len(s.labels) for s in samples)]),
        )


class Planner:
    """Plans one pass over `order`, whose images start at the words `headers` of the store."""

    def __init__(
        self,
        sources: Sources,
        levels: Levels,
        recipe: Recipe,
        *,
        size: int,
        scales: np.ndarray,
        level_zoom: float,
        key: int,
        order: np.ndarray,
        headers: np.ndarray,
    ) -> None:
        """`scales` are the images' usual scales, and `level_zoom` their ratio to the levels'."""
        views = scaled_sizes(sources.sizes, scales)
        self._arguments = (
            *(settings_of(recipe), *sources, views, levels.table, levels.finest, level_zoom),
            *(size, np.uint64(key), order, headers),
        )
        self.size, self._order = size, order
        self._most_boxes = int(np.diff(sources.box_starts).max())

    def plan(self, start: int, end: int) -> Plan:
        """The plan for the order's positions `start` to `end`."""
        tiles = np.zeros(4 * (end - start), TILE)
        masks = np.empty(len(tiles) * (self._most_boxes + 2), MASK)
        boxes = np.empty((len(masks), 4), np.float32)
        labels, box_counts = np.empty(len(masks), np.int64), np.zeros(end - start, np.int64)
        scratch = np.empty((self._most_boxes + 1, 5)), np.empty(1, np.uint64)
        tile_count, mask_count, box_count = _plan(
            *self._arguments, start, tiles, masks, boxes, labels, box_counts, *scratch
        )
        boxes, labels = boxes[:box_count].copy(), labels[:box_count].copy()
        samples = self._order[start:end].copy()
        return Plan(tiles[:tile_count], masks[:mask_count], boxes, labels, box_counts, samples)


def reach(start: int, end: int, length: int, recipe: Recipe) -> range:
    """The positions whose images the plan for `start` to `end` may read."""
    if recipe.p_mosaic == 0:
        return range(start, end)
    return range(max(start - WINDOW + 1, 0), max(end, min(WINDOW, length)))


@compiled
def _draw_partners(rng: Any, position: int, length: int) -> tuple[int, int, int, int]:
    """The position itself and three others of its window, all different if there are enough."""
    span = min(WINDOW, length)
    first, third = max(position - span + 1, 0), (span - 1) / 3
    # One partner from each third of the rest of the window.
    a = 1 + int(draws.unit(rng) * int(third))
    b = 1 + int(third) + int(draws.unit(rng) * int(third))
    c = 1 + int(2 * third) + int(draws.unit(rng) * int(third))
    own = position - first
    return position, first + (own + a) % span, first + (own + b) % span, first + (own + c) % span


@compiled
def _aim(tile: Any, level: Any, placement: Affine, source: tuple[float, float]) -> None:
    """Point a tile at a level of its source."""
    tile.start = tile.header + level.start
    tile.width, tile.height, tile.stride = level.width, level.height, level.stride
    back = geometry.invert(placement)
    x, y = tile.left + 0.5, tile.top + 0.5
    u_scale, v_scale = ONE * level.width / source[0], ONE * level.height / source[1]
    tile.u[0] = round(u_scale * (back[0] * x + back[1] * y + back[2]))
    tile.v[0] = round(v_scale * (back[3] * x + back[4] * y + back[5]))
    tile.u[1], tile.u[2] = round(u_scale * back[0]), round(u_scale * back[1])
    tile.v[1], tile.v[2] = round(v_scale * back[3]), round(v_scale * back[4])


@compiled
def _add_mask(
    tile: Any, mask: Any, output: Rectangle, r: Rectangle, frame: Rectangle, colour: int
) -> None:
    """Give the tile one more mask: the part `r` of its source that lies within `output`."""
    if area(output) > 0:
        mask.left, mask.top = np.floor(output[0]), np.floor(output[1])
        mask.right, mask.bottom = np.ceil(output[2]), np.ceil(output[3])
        u_scale, v_scale = ONE * tile.width / frame[2], ONE * tile.height / frame[3]
        mask.u0, mask.u1 = round(r[0] * u_scale), round(r[2] * u_scale)
        mask.v0, mask.v1 = round(r[1] * v_scale), round(r[3] * v_scale)
        mask.colour = colour
        tile.end_mask += 1


@njit(nogil=True, cache=True, error_model="numpy")
def _plan(  # type: ignore[no-untyped-def]
    settings, sizes, source_boxes, source_labels, box_starts, views, levels, finest, level_zoom,
    size, key, order, headers, start, tiles, masks, boxes, labels, box_counts, found, rng,
):  # fmt: skip
    recipe, side = settings[0], float(size)
    tile_count = mask_count = box_count = 0
    for image in range(len(box_counts)):
        stream = order[start + image] * _STREAMS
        draws.reseed(rng, key, stream + _MOSAIC)
        mosaic = draws.chance(rng, recipe.p_mosaic)
        partners = _draw_partners(rng, start + image, len(order))
        seam_x = np.rint(side * draws.between(rng, (0.25, 0.75))) if mosaic else side
        seam_y = np.rint(side * draws.between(rng, (0.25, 0.75))) if mosaic else side
        xs, ys = (0.0, seam_x, side), (0.0, seam_y, side)
        own_corner = int(4 * draws.unit(rng)) if mosaic else 0

        draws.reseed(rng, key, stream + _ERASE)
        share = draws.between(rng, recipe.erase_area) * draws.chance(rng, recipe.p_erase)
        erased = covered_pixels(draws.rectangle_in(rng, (0.0, 0.0, side, side), share))
        erased_colour = random_colour(rng)

        for corner in range(4 if mosaic else 1):
            window = (xs[corner % 2], ys[corner // 2], xs[corner % 2 + 1], ys[corner // 2 + 1])
            position = partners[corner ^ own_corner]
            sample, tile = order[position], tiles[tile_count]
            tile_count += 1
            tile.image, tile.sample, tile.header = image, sample, headers[position]
            tile.left, tile.top, tile.right, tile.bottom = window
            draws.reseed(rng, key, stream + _LOOK)
            draw_look(rng, recipe, size, tile)

            draws.reseed(rng, key, stream + _PLACEMENT + corner)
            source = float(sizes[sample, 0]), float(sizes[sample, 1])
            view = float(views[sample, 0]), float(views[sample, 1])
            own_boxes = source_boxes[box_starts[sample] : box_starts[sample + 1]]
            zoom = geometry.draw_zoom(rng, recipe, view, window, len(own_boxes) == 0)
            placement = geometry.draw_placement(rng, recipe, source, view, zoom, window)

            draws.reseed(rng, key, stream + _CAMERA + corner)
            draw_response(rng, recipe, tile)
            detail = zoom * level_zoom / draw_blur(rng, recipe, zoom, tile)
            column = min(max(finest - octave_for(detail), 0), levels.shape[1] - 1)
            _aim(tile, levels[sample, column], placement, source)

            draws.reseed(rng, key, stream + _MASKS + corner)
            frame = (0.0, 0.0, source[0], source[1])
            tile.first_mask = tile.end_mask = mask_count
            for index in range(draw_masks(rng, recipe, own_boxes, frame, found)):
                r = geometry.box_at(found, index)
                output = intersect(geometry.move(placement, r, True), window)
                _add_mask(tile, masks[tile.end_mask], output, r, frame, int(found[index, 4]))
            output = intersect(erased, window)
            _add_mask(tile, masks[tile.end_mask], output, frame, frame, erased_colour)
            mask_count = tile.end_mask

            for index in range(len(own_boxes)):
                box = intersect(geometry.box_at(own_boxes, index), frame)
                moved = geometry.move(placement, box, False)
                cut = intersect(moved, window)
                visible = area(cut) - area(intersect(cut, erased))
                if area(box) > 0 and visible > max(recipe.min_visible - 1e-9, 1e-3) * area(moved):
                    for edge in range(4):
                        boxes[box_count, edge] = cut[edge]
                    labels[box_count] = source_labels[box_starts[sample] + index]
                    box_count += 1
                    box_counts[image] += 1
    return tile_count, mask_count, box_count
