"""A recipe as one NumPy record, which is the form that compiled code reads."""

from functools import lru_cache

import numpy as np

from wheatedge.augment.recipe import MASKINGS, Recipe
from wheatedge.kernels.records import DOMINANT, UNCLIPPED_DOMINANT

BBOXCUT, CUTOUT, REGION_ERASE = map(MASKINGS.index, ("bboxcut", "cutout", "region-erase"))
RANDOM_COLOUR = 1 << 24
_COLOUR_WORDS = {
    "dominant": DOMINANT,
    "unclipped-dominant": UNCLIPPED_DOMINANT,
    "black": 0,
    "grey": 0x808080,
    "white": 0xFFFFFF,
    "random": RANDOM_COLOUR,
}
_SETTINGS = np.dtype(
    [
        (name, "i8" if isinstance(value, str) else "f8", np.shape(value))
        for name, value in vars(Recipe()).items()
    ],
    align=True,
)


@lru_cache(maxsize=32)
def settings_of(recipe: Recipe) -> np.ndarray:
    """An array of one record with the recipe's fields, its words turned into numbers."""
    values = vars(recipe) | {
        "masking": MASKINGS.index(recipe.masking),
        "mask_colour": _COLOUR_WORDS[recipe.mask_colour],
    }
    return np.array([tuple(values.values())], _SETTINGS)
