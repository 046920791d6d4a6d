"""A recipe: the probabilities and ranges from which augmentations are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheatedge.errors import WheatedgeError
from wheatedge.kernels.records import MAX_BLUR_REACH
from wheatedge.options import Options, as_changes, one_of, read_toml, within

MASKINGS = ("none", "bboxcut", "cutout", "region-erase")
MASK_COLOURS = ("dominant", "unclipped-dominant", "black", "grey", "white", "random")


@dataclass(frozen=True)
class Recipe(Options):
    """Every `p_` field is a probability, and `Recipe()` only resizes and pads."""

    # Masking acts in the source image, before everything else. The names are BBoxCut's.
    masking: str = one_of("none", MASKINGS)
    mask_colour: str = one_of("dominant", MASK_COLOURS)
    p_aug: float = within(0.3)
    p_mask: float = within(0.3)
    alpha_w: float = within(0.3)
    alpha_h: float = within(0.3)
    iou_threshold: float = within(0.5)
    cutout_side: float = within(0.125)
    """As a share of the source's shorter side."""
    region_area: tuple[float, float] = within((0.02, 0.2))
    """The share of a box, or of the source, that region-aware erasing covers."""

    # Geometry is drawn afresh for each tile of a mosaic.
    p_mosaic: float = within(0.0)
    p_flip_horizontal: float = within(0.0)
    p_flip_vertical: float = within(0.0)
    p_quarter_turn: float = within(0.0)
    """Turn by 0, 90, 180 or 270 degrees, which keeps boxes tight and pixels sharp."""
    p_rotate: float = within(0.0)
    rotation: float = within(180.0, 0, 180)
    """Degrees either way."""
    p_rescale: float = within(0.0)
    rescale: tuple[float, float] = within((0.67, 1.5), 1 / 16, 16)
    """Drawn log-uniformly."""
    p_wide_rescale: float = within(0.0)
    wide_rescale: tuple[float, float] = within((0.2, 4.8), 1 / 16, 16)
    """Drawn in place of `rescale`: always for a photo without boxes, whose scale is unknown."""
    shift: bool = one_of(False, (False, True))
    """Place an image that is smaller than the output at random, not at the top left."""
    min_visible: float = within(0.3)
    """A cut or erased box keeps its label if this share of it is left."""

    # Colour, light, noise and erasing act on the whole output.
    p_colour: float = within(0.0)
    brightness: float = within(0.05)
    """An offset either way, as a share of 255."""
    contrast: float = within(0.2)
    hue: float = within(10.0, 0, 180)
    """Degrees either way."""
    saturation: float = within(0.4)
    value: float = within(0.25)
    p_shadow: float = within(0.0)
    shadow: tuple[float, float] = within((0.2, 0.6))
    """The share of the light that a shadow takes."""
    p_highlight: float = within(0.0)
    highlight: tuple[float, float] = within((0.2, 0.6), 0, 4)
    p_noise: float = within(0.0)
    noise: tuple[float, float] = within((2.0, 10.0), 0, 255)
    """Standard deviation, in grey levels."""
    p_erase: float = within(0.0)
    erase_area: tuple[float, float] = within((0.005, 0.04))
    """As a share of the output."""

    # Each tile of a mosaic has a camera of its own.
    p_tone: float = within(0.0)
    tone: tuple[float, float] = within((0.4, 4.0), 1 / 16, 16)
    """The tone curve's slope at black, drawn log-uniformly. Above 1 it lifts the shadows."""
    white_balance: float = within(0.15)
    """With a tone curve, each channel's gain and slope change by up to this share."""
    p_grey: float = within(0.0)
    p_dim: float = within(0.0)
    dim: tuple[float, float] = within((0.08, 0.6), 0.01, 1)
    """The share of the light that is left, drawn log-uniformly."""
    # A tile gets at most one of the next three. Their sizes are output pixels, and shrink with it.
    p_defocus: float = within(0.0)
    defocus: tuple[float, float] = within((0.7, 3.8), 0.5, MAX_BLUR_REACH / 2)
    """The blur's standard deviation."""
    p_motion: float = within(0.0)
    motion: tuple[float, float] = within((5.0, 16.0), 2, 2 * MAX_BLUR_REACH)
    """The streak's length."""
    p_sharpen: float = within(0.0)
    sharpen: tuple[float, float] = within((0.3, 1.5), 0, 4)
    """The amount of an unsharp mask."""

    reduce_jpeg: bool = one_of(False, (False, True))
    """Let the decoder shrink a JPEG that is shown at half its size or less, which is faster."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p_defocus + self.p_motion + self.p_sharpen > 1 + 1e-9:
            raise WheatedgeError("p_defocus, p_motion and p_sharpen must add up to at most 1.")

    def zooms(self) -> tuple[float, float]:
        """The least and the most that it rescales an image by."""
        drawn = [1.0, *self.rescale * bool(self.p_rescale)]
        drawn += self.wide_rescale * bool(self.p_wide_rescale)
        return min(drawn), max(drawn)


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
    "full": _WH_DETR.changed(
        reduce_jpeg=True, masking="bboxcut", mask_colour="unclipped-dominant", p_mosaic=1.0
    ),
    # Training's default. Free rotation loosens boxes, and with mosaics it slows a short run.
    "quick": Recipe(
        masking="bboxcut",
        mask_colour="unclipped-dominant",
        p_flip_horizontal=0.5,
        p_flip_vertical=0.5,
        p_quarter_turn=1.0,
        p_rescale=1.0,
        rescale=(0.8, 1.25),
        shift=True,
        p_colour=1.0,
    ),
}
# For a model that must work at other sites, with other cameras and from other heights.
RECIPES["field"] = RECIPES["quick"].changed(
    p_mosaic=0.5,
    p_rotate=0.15,
    rescale=(0.6, 1.5),
    p_wide_rescale=0.15,
    hue=25.0,
    saturation=0.6,
    value=0.35,
    contrast=0.3,
    p_shadow=0.3,
    shadow=(0.3, 0.85),
    p_highlight=0.2,
    highlight=(0.3, 1.5),
    p_noise=0.2,
    p_tone=0.6,
    p_grey=0.08,
    p_dim=0.1,
    p_defocus=0.17,
    p_motion=0.18,
    p_sharpen=0.1,
)


def resolve_recipe(recipe: str | Path | Recipe, overrides: Sequence[str] = ()) -> Recipe:
    """The recipe with this name or in this TOML file, changed by `field=value` overrides."""
    if not isinstance(recipe, Recipe):
        recipe = _read(Path(recipe)) if str(recipe).endswith(".toml") else _named(str(recipe))
    return recipe.changed(**as_changes(overrides))


def _named(name: str) -> Recipe:
    if name not in RECIPES:
        known = ", ".join(RECIPES)
        raise WheatedgeError(f"There is no recipe {name!r}: give a .toml file or one of {known}.")
    return RECIPES[name]


def _read(path: Path) -> Recipe:
    try:
        changes = read_toml(path)
    except (OSError, ValueError) as error:
        raise WheatedgeError(f"The recipe {path} cannot be read: {error}.") from error
    return _named(str(changes.pop("base", "none"))).changed(**changes)
