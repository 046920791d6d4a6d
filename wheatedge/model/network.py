"""WH-DETR: backbone, neck, query selection and decoder, joined."""

from typing import NamedTuple

from torch import Tensor, nn

from wheatedge.model.architecture import Architecture
from wheatedge.model.backbones import make_backbone
from wheatedge.model.blocks import ConvNorm, GSConv
from wheatedge.model.decoder import Decoder, NoisedQueries
from wheatedge.model.depthwise import adopt_depthwise
from wheatedge.model.neck import Neck
from wheatedge.model.selection import PeakSelector, Predictions, Selection, TokenSelector


class Outputs(NamedTuple):
    selection: Selection
    layers: list[Predictions]
    """Each decoder layer's predictions; the last are the detections."""
    denoised: list[Predictions]
    """Each layer's predictions for the noised queries."""


def _projection(architecture: Architecture) -> nn.Module:
    width = architecture.width
    if not architecture.project_values:
        return nn.Identity()
    if architecture.has_gsconv("head"):
        return GSConv(width, width, 1)
    return ConvNorm(width, width, activate=False)


class WHDETR(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.backbone = make_backbone(architecture)
        self.neck = Neck(architecture, self.backbone.channels)
        self.projections = nn.ModuleList(
            _projection(architecture) for _ in range(architecture.levels)
        )
        self.dense = (
            PeakSelector(architecture, classes)
            if architecture.selection == "peaks"
            else TokenSelector(width, classes)
        )
        self.decoder = Decoder(architecture, classes)
        adopt_depthwise(self)

    def class_weights(self) -> list[str]:
        """The names of the weights that have one row for each class."""
        return [
            name for name in self.state_dict() if ".score." in name or ".noised_labels." in name
        ]

    def pyramid(self, images: Tensor) -> list[Tensor]:
        levels = self.neck(self.backbone(images))
        return [project(level) for project, level in zip(self.projections, levels, strict=True)]

    def forward(
        self, images: Tensor, queries: int | None = None, noised: NoisedQueries | None = None
    ) -> Outputs:
        """`images` is uint8 RGB (batch, 3, height, width), with sides that are multiples of 32."""
        pyramid = self.pyramid(images)
        selection = self.dense(pyramid, queries or self.architecture.queries)
        layers = self.decoder(selection, pyramid, noised)
        if noised is None:
            return Outputs(selection, layers, [])
        real = selection.embeddings.shape[1]
        return Outputs(
            selection,
            [layer.part(slice(real)) for layer in layers],
            [layer.part(slice(real, None)) for layer in layers],
        )
