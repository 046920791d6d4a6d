"""WH-DETR's variants, as plain data."""

from dataclasses import dataclass
from typing import Literal

from wheatedge.errors import WheatedgeError

SIZE_MULTIPLE = 32
MIN_SIZE, MAX_SIZE = 128, 4096


@dataclass(frozen=True)
class Architecture:
    backbone: str
    """A timm MobileNetV4 or HGNetv2, with the tag of its pretrained weights."""
    width: int
    heads: int
    feedforward_width: int
    levels: int
    """Pyramid levels from P3 up: 3 ends at P5, 5 at P7."""
    decoder_layers: int
    queries: int
    points: int
    """Sampling points for each head on each level."""
    selection: Literal["peaks", "tokens"]
    """Queries are the local maxima of a dense head on P3, or RT-DETR's best cells of all levels."""
    project_values: bool
    """Whether the decoder has RT-DETR's input and value projections, or samples the pyramid."""
    rivalry: bool
    """Whether each query is told how far a better-scored one overlaps it."""
    self_attention: bool = True
    """Whether the decoder's queries attend to one another."""
    backbone_blocks: tuple[int, ...] | None = None
    """How many blocks each of the backbone's four stages keeps; all of them if None."""
    hidden_share: float = 1.0
    """The share of its channels that a MobileNet's stem, and each expanding layer, keeps."""

    def __post_init__(self) -> None:
        if self.backbone_blocks:  # JSON gives a list.
            object.__setattr__(self, "backbone_blocks", tuple(self.backbone_blocks))


PRESETS = {
    "wh-detr-n": Architecture(
        backbone="mobilenetv4_conv_small.e2400_r224_in1k",
        width=64,
        heads=4,
        feedforward_width=128,
        levels=3,
        decoder_layers=2,
        queries=200,
        points=3,
        selection="peaks",
        project_values=False,
        rivalry=True,
        self_attention=False,
        backbone_blocks=(2, 2, 6, 2),
        hidden_share=0.5,
    ),
    "wh-detr-s": Architecture(
        backbone="mobilenetv4_conv_medium.e500_r256_in1k",
        width=128,
        heads=4,
        feedforward_width=512,
        levels=3,
        decoder_layers=3,
        queries=300,
        points=4,
        selection="peaks",
        project_values=False,
        rivalry=True,
    ),
    "wh-detr-l": Architecture(
        backbone="hgnetv2_b4.ssld_stage2_ft_in1k",
        width=256,
        heads=8,
        feedforward_width=1024,
        levels=5,
        decoder_layers=6,
        queries=300,
        points=4,
        selection="tokens",
        project_values=True,
        rivalry=False,
    ),
}


def check_size(size: int) -> None:
    if size % SIZE_MULTIPLE or not MIN_SIZE <= size <= MAX_SIZE:
        raise WheatedgeError(
            f"The size must be a multiple of {SIZE_MULTIPLE} from {MIN_SIZE} to {MAX_SIZE}, "
            f"not {size}."
        )
