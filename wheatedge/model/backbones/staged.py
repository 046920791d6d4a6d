"""A MobileNetV4 or HGNetv2, whose stages can be shortened, narrowed or given GSConvs."""

from itertools import pairwise
from typing import Any, TypeVar

import timm
import torch
from torch import Tensor, nn

from wheatedge.model.architecture import Architecture
from wheatedge.model.backbones.narrowing import narrow
from wheatedge.model.blocks import GSConv
from wheatedge.model.depthwise import adopt_depthwise
from wheatedge.model.pretrained import pretrained

_Layer = TypeVar("_Layer")


class StagedBackbone(nn.Module):
    gain: Tensor | None

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._architecture = architecture
        self._adopt(timm.create_model(architecture.backbone), examples=None)
        with torch.no_grad():
            self.channels = [level.shape[1] for level in self.eval()(torch.zeros(1, 3, 64, 64))]
        self.train()

    def load_pretrained(self, examples: Tensor) -> None:
        """Take ImageNet's weights. A narrowed backbone keeps what matters on `examples`' pixels."""
        self._adopt(pretrained(self._architecture.backbone), examples)
        adopt_depthwise(self)  # The layers are new.
        self.train(self.training)

    def _adopt(self, classifier: Any, examples: Tensor | None) -> None:
        architecture = self._architecture
        if architecture.backbone.startswith("hgnet"):
            stem, stages = classifier.stem, list(classifier.stages)
        else:
            # MobileNetV4's fifth stage only widens to 960 channels for its classifier.
            stem = nn.Sequential(classifier.conv_stem, classifier.bn1)
            stages = list(classifier.blocks[:4])
        if architecture.backbone_blocks:
            stages = list(map(_shortened, stages, architecture.backbone_blocks))
        self.stages = nn.Sequential(stem, *stages)

        mean, std = (torch.tensor(classifier.pretrained_cfg[key]) for key in ("mean", "std"))
        gain = 1 / (255 * std.view(1, 3, 1, 1))
        self.register_buffer("gain", gain)
        # The first norm takes over subtracting the mean, which saves a pass over the image.
        offset = self._first(nn.Conv2d).weight.detach().sum((2, 3)) @ (mean / std)
        self._first(nn.BatchNorm2d).get_buffer("running_mean").add_(offset)
        if architecture.hidden_share < 1:
            inputs = None if examples is None else examples * gain
            narrow(self.stages, architecture.hidden_share, inputs)
        if architecture.has_gsconv("backbone"):
            _to_gsconv(self.stages[1:])

    def _first(self, kind: type[_Layer]) -> _Layer:
        return next(layer for layer in self.modules() if isinstance(layer, kind))

    def fold_gain(self) -> None:
        """Scale the first convolution's weights, and no longer every pixel."""
        if self.gain is not None:
            self._first(nn.Conv2d).weight.data *= self.gain
            self.gain = None

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [images if self.gain is None else images * self.gain]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[-3:]


def _shortened(stage: Any, blocks: int) -> nn.Module:
    if isinstance(stage, nn.Sequential):
        return stage[:blocks]
    stage.blocks = stage.blocks[:blocks]
    return stage


def _to_gsconv(stages: nn.Module) -> None:
    """Replace each dense 3x3 convolution, and the norm after it, by a new GSConv."""
    for (name, conv), (norm_name, _) in pairwise(list(stages.named_modules())):
        if isinstance(conv, nn.Conv2d) and conv.kernel_size == (3, 3) and conv.groups == 1:
            block = GSConv(conv.in_channels, conv.out_channels, stride=conv.stride[0])
            stages.set_submodule(name, block)
            stages.set_submodule(norm_name, nn.Identity())
