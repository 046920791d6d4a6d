"""A recipe: the probabilities and ranges from which augmentations are drawn."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

from wheatedge.errors import WheatedgeError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MASKINGS = ("none", "bboxcut", "cutout", "region-erase")
MASK_COLOURS = ("dominant", "unclipped-dominant", "black", "grey", "white", "random")


def _within(default: Any, low: float = 0, high: float = 1) -> Any:
    return field(default=default, metadata={"limits": (low, high)})


def _one_of(default: Any, choices: tuple[Any, ...]) -> Any:
    return field(default=default, metadata={"choices": choices})


@dataclass(frozen=True)
class Recipe:
    """Every `p_` field is a probability, and `Recipe()` only resizes and pads."""

    # Masking acts in the source image, before everything else. The names are BBoxCut's.
    masking: str = _one_of("none", MASKINGS)
    mask_colour: str = _one_of("dominant", MASK_COLOURS)
    p_aug: float = _within(0.3)
    p_mask: float = _within(0.3)
    alpha_w: float = _within(0.3)
    alpha_h: float = _within(0.3)
    iou_threshold: float = _within(0.5)
    cutout_side: float = _within(0.125)
    """As a share of the source's shorter side."""
    region_area: tuple[float, float] = _within((0.02, 0.2))
    """The share of a box, or of the source, that region-aware erasing covers."""

    # Geometry is drawn afresh for each tile of a mosaic.
    p_mosaic: float = _within(0.0)
    p_flip_horizontal: float = _within(0.0)
    p_flip_vertical: float = _within(0.0)
    p_quarter_turn: float = _within(0.0)
    """Turn by 0, 90, 180 or 270 degrees, which keeps boxes tight and pixels sharp."""
    p_rotate: float = _within(0.0)
    rotation: float = _within(180.0, 0, 180)
    """Degrees either way."""
    p_rescale: float = _within(0.0)
    rescale: tuple[float, float] = _within((0.67, 1.5), 1 / 16, 16)
    """Drawn log-uniformly."""
    shift: bool = _one_of(False, (False, True))
    """Place an image that is smaller than the output at random, not at the top left."""
    min_visible: float = _within(0.3)
    """A cut or erased box keeps its label if this share of it is left."""

    # Colour, light, noise and erasing act on the whole output.
    p_colour: float = _within(0.0)
    brightness: float = _within(0.1)
    """An offset either way, as a share of 255."""
    contrast: float = _within(0.2)
    hue: float = _within(10.0, 0, 180)
    """Degrees either way."""
    saturation: float = _within(0.4)
    value: float = _within(0.25)
    p_shadow: float = _within(0.0)
    shadow: tuple[float, float] = _within((0.2, 0.6))
    """The share of the light that a shadow takes."""
    p_highlight: float = _within(0.0)
    highlight: tuple[float, float] = _within((0.2, 0.6), 0, 4)
    p_noise: float = _within(0.0)
    noise: tuple[float, float] = _within((2.0, 10.0), 0, 255)
    """Standard deviation, in grey levels."""
    p_erase: float = _within(0.0)
    erase_area: tuple[float, float] = _within((0.005, 0.04))
    """As a share of the output."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            if choices := spec.metadata.get("choices"):
                valid, wanted = value in choices, f"one of {', '.join(map(str, choices))}"
            else:
                low, high = spec.metadata["limits"]
                if isinstance(spec.default, tuple):
                    pair = isinstance(value, tuple | list) and len(value) == 2
                    valid = pair and _ascending(low, *value, high)
                    wanted = f"two ascending numbers from {low:g} to {high:g}"
                else:
                    valid, wanted = _ascending(low, value, high), f"from {low:g} to {high:g}"
            if not valid:
                raise WheatedgeError(f"The recipe's {spec.name} must be {wanted}, not {value!r}.")
            if isinstance(value, list):
                object.__setattr__(self, spec.name, tuple(value))

    def changed(self, **changes: Any) -> Recipe:
        """A copy with some fields replaced."""
        names = [spec.name for spec in fields(self)]
        for name in changes:
            if name not in names:
                near = ", ".join(get_close_matches(name, names) or names)
                raise WheatedgeError(f"A recipe has no field {name!r}; try: {near}.")
        return replace(self, **changes)


def _ascending(*values: Any) -> bool:
    numbers = all(isinstance(value, Real) for value in values)
    return numbers and all(a <= b for a, b in pairwise(values))


_WH_DETR = Recipe(
    p_flip_horizontal=0.5,
    p_flip_vertical=0.5,
    p_rotate=1.0,
    p_rescale=1.0,
    shift=True,
    p_colour=1.0,
    p_shadow=0.3,
    p_highlight=0.3,
    p_noise=0.3,
    p_erase=0.3,
)
RECIPES = {
    "none": Recipe(),
    "bboxcut": Recipe(masking="bboxcut"),
    "cutout": Recipe(masking="cutout", mask_colour="black"),
    "region-erase": Recipe(masking="region-erase", mask_colour="random"),
    "wh-detr": _WH_DETR,
    "full": _WH_DETR.changed(masking="bboxcut", mask_colour="unclipped-dominant", p_mosaic=1.0),
}


def resolve_recipe(recipe: str | Path | Recipe, overrides: Sequence[str] = ()) -> Recipe:
    """The recipe with this name or in this TOML file, changed by `field=value` overrides."""
    if not isinstance(recipe, Recipe):
        recipe = _read(Path(recipe)) if Path(recipe).suffix == ".toml" else _named(str(recipe))
    return recipe.changed(**dict(map(_parse_override, overrides)))


def _named(name: str) -> Recipe:
    if name not in RECIPES:
        known = ", ".join(RECIPES)
        raise WheatedgeError(f"There is no recipe {name!r}: give a .toml file or one of {known}.")
    return RECIPES[name]


def _read(path: Path) -> Recipe:
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise WheatedgeError(f"The recipe {path} cannot be read: {error}.") from error
    return _named(str(changes.pop("base", "none"))).changed(**changes)


def _parse_override(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise WheatedgeError(f"Write a change to a recipe as field=value, not {text!r}.")
    try:
        parts = tomllib.loads(f"parts = [{value.lower().strip('[]()')}]")["parts"]
    except ValueError:
        return name, value  # A bare word, such as a mask colour.
    return name, parts[0] if len(parts) == 1 else parts
