"""Plans for made-up images, with no files and no loader."""

from pathlib import Path

import numpy as np

from wheatedge.augment.levels import lay_out
from wheatedge.augment.plan import Planner, Sources
from wheatedge.augment.recipe import RECIPES
from wheatedge.data.dataset import Sample

EVERYTHING = RECIPES["full"].changed(
    p_aug=1,
    p_mask=0.8,
    alpha_w=0.9,
    alpha_h=0.9,
    p_mosaic=0.7,
    p_rotate=0.7,
    p_quarter_turn=0.5,
    rescale=(0.8, 2.5),
    p_shadow=0.7,
    p_highlight=0.7,
    p_noise=0.7,
    p_erase=0.7,
)
# The reference shrinks in one step, so the defocus stays too slight to read a coarser level.
WITH_CAMERA = EVERYTHING.changed(
    p_tone=0.6,
    p_grey=0.2,
    p_dim=0.2,
    p_defocus=0.25,
    defocus=(0.5, 1),
    p_motion=0.3,
    p_sharpen=0.25,
)


def random_boxes(rng, count, size):
    corners = rng.uniform(0, 0.7, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.1, 0.3, (count, 2))]) * np.tile(size, 2)
    return boxes.astype(np.float32)


def planned(recipe, sizes, boxes, size, seed=0):
    """One batch of all the images, with their levels and their first words."""
    samples = [Sample(Path(), own, np.arange(len(own))) for own in boxes]
    sources = Sources.of(samples, sizes)
    scales = size / sources.sizes.max(axis=1)
    levels = lay_out(sources.sizes, scales, *recipe.zooms())
    headers = np.cumsum(levels.words) - levels.words
    where = {"order": np.arange(len(sizes)), "headers": headers}
    planner = Planner(
        sources, levels, recipe, size=size, scales=scales, level_zoom=1.0, key=seed, **where
    )
    return planner.plan(0, len(sizes)), levels, headers
