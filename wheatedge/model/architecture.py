"""WH-DETR's variants, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from wheatedge.errors import WheatedgeError
from wheatedge.options import Options, one_of, whole, within

SIZE_MULTIPLE = 32
MIN_SIZE, MAX_SIZE = 128, 4096
MAX_QUERIES = 3840  # TensorRT's limit on TopK.
_FLAG = (False, True)
_STAGED = ("mobilenetv4_conv", "hgnetv2")


@dataclass(frozen=True)
class Architecture(Options):
    """The defaults are the paper's model. A file that lacks a field means its default."""

    backbone: str = "hgnetv2_b4.ssld_stage2_ft_in1k"
    """A timm network with feature maps, or a plain ViT, with the tag of its pretrained weights."""
    width: int = whole(256, 8, 1024)
    heads: int = whole(8, 1, 32)
    feedforward_width: int = whole(1024, 16, 8192)
    levels: int = whole(5, 3, 5)
    """Pyramid levels from P3 up: 3 ends at P5, 5 at P7."""
    decoder_layers: int = whole(6, 1, 12)
    queries: int = whole(300, 1, MAX_QUERIES)
    points: int = whole(4, 1, 16)
    """Sampling points for each head on each level."""
    selection: str = one_of("tokens", ("peaks", "tokens"))
    """Queries are the local maxima of a dense head on P3, or RT-DETR's best cells of all levels."""
    shoulder_penalty: float = within(4.0, 0, 100)
    """The logits by which a cell beside a better one ranks lower. Two heads may cross there."""
    project_values: bool = one_of(True, _FLAG)
    """Whether the decoder has RT-DETR's input and value projections, or samples the pyramid."""
    rivalry: bool = one_of(False, _FLAG)
    """Whether each query is told how far a better-scored one overlaps it."""
    self_attention: bool = one_of(True, _FLAG)
    """Whether the decoder's queries attend to one another."""
    backbone_blocks: tuple[int, ...] | None = None
    """The most blocks that each of the backbone's four stages keeps; all of them if None."""
    hidden_share: float = within(1.0, 0.1, 1)
    """The share of its channels that a MobileNet's stem, and each expanding layer, keeps."""
    neck: str = one_of("gs-bifpn", ("gs-bifpn", "bifpn", "fpn", "none"))
    gsconv: str = one_of("neck", ("neck", "head", "everywhere", "nowhere"))
    """Where GSConv stands for a plain convolution. Of the necks, only GS-BiFPN takes it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.backbone, str):
            raise WheatedgeError(f"backbone must be a timm model's name, not {self.backbone!r}.")
        if not self.has_staged_backbone and (self.backbone_blocks or self.has_gsconv("backbone")):
            raise WheatedgeError(
                "Only a MobileNetV4 or an HGNetv2 takes backbone_blocks or gsconv=everywhere."
            )
        if self.width % (4 * self.heads):
            raise WheatedgeError("width must be a multiple of four times heads.")
        if self.hidden_share < 1 and not self.backbone.startswith("mobilenetv4_conv"):
            raise WheatedgeError("Only a MobileNetV4 can be narrowed by hidden_share.")
        if (blocks := self.backbone_blocks) is not None:
            is_four = isinstance(blocks, list | tuple) and len(blocks) == 4
            if not is_four or not all(isinstance(count, int) and count > 0 for count in blocks):
                raise WheatedgeError("backbone_blocks must be four whole numbers above 0.")
            object.__setattr__(self, "backbone_blocks", tuple(blocks))  # JSON gives a list.

    def changed(self, **changes: Any) -> Architecture:
        """A preset's cuts do not carry over to a backbone that cannot be cut."""
        if not str(changes.get("backbone", self.backbone)).startswith(_STAGED):
            changes = {"backbone_blocks": None, "hidden_share": 1.0} | changes
        return super().changed(**changes)

    @property
    def has_staged_backbone(self) -> bool:
        return self.backbone.startswith(_STAGED)

    @property
    def has_vit_backbone(self) -> bool:
        return self.backbone.startswith(("vit_", "deit_", "deit3_"))

    def has_gsconv(self, part: str) -> bool:
        return self.gsconv in (part, "everywhere")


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
        backbone="vit_small_patch14_dinov2.lvd142m",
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
    "wh-detr-l": Architecture(),
}
BASELINES = ("faster-rcnn", "fcos", "detr", "rt-detr")
"""Other libraries' detectors, which the papers compare with."""


def check_size(size: int) -> None:
    if size % SIZE_MULTIPLE or not MIN_SIZE <= size <= MAX_SIZE:
        raise WheatedgeError(
            f"The size must be a multiple of {SIZE_MULTIPLE} from {MIN_SIZE} to {MAX_SIZE}, "
            f"not {size}."
        )
