"""A timm classifier, cut down to its feature stages."""

import timm
import torch
from torch import Tensor, nn

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import Architecture


class Backbone(nn.Module):
    """Maps uint8 RGB (batch, 3, height, width) to C3, C4 and C5."""

    mean: Tensor
    gain: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        classifier = _classifier(architecture.backbone, pretrained)
        if architecture.backbone.startswith("hgnet"):
            stem, stages = classifier.stem, list(classifier.stages)
        else:
            # MobileNetV4's fifth stage only widens to 960 channels for its classifier.
            stem = nn.Sequential(classifier.conv_stem, classifier.bn1)
            stages = list(classifier.blocks[:4])
        if architecture.backbone_blocks:
            stages = [s[:n] for s, n in zip(stages, architecture.backbone_blocks, strict=True)]
        self.stages = nn.ModuleList([stem, *stages])
        statistics = classifier.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(statistics["mean"]).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(statistics["std"]).view(1, 3, 1, 1)))
        with torch.no_grad():
            self.channels = [level.shape[1] for level in self.eval()(torch.zeros(1, 3, 64, 64))]
        self.train()

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [(images.float() - self.mean) * self.gain]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[-3:]


def _classifier(name: str, pretrained: bool) -> timm.models.MobileNetV3:
    try:
        return timm.create_model(name, pretrained=pretrained)
    except Exception as error:  # The hub's client has no common base for its failures.
        if not pretrained:
            raise
        raise WheatedgeError(
            f"The pretrained weights of {name} could not be fetched ({type(error).__name__}): "
            "connect to huggingface.co, or pass --no-pretrained to start from random weights."
        ) from error
