"""What training and scoring need from another library's detector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from wheatedge.model.pretrained import fetching, pretrained

MOST_DETECTIONS = 300


class Baseline(nn.Module, ABC):
    """Images are RGB pixels of 0 to 255 (batch, 3, height, width), as they are for WH-DETR."""

    name: str
    imagenet_backbone = "resnet50.a1_in1k"
    network: Any

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The ResNet."""

    @abstractmethod
    def loss(self, images: Tensor, boxes_xyxy: list[Tensor], labels: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def detect(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """boxes_xyxy, scores and labels, with equally many rows for each image."""

    @abstractmethod
    def _fetch_coco(self) -> nn.Module: ...

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As a deployed WH-DETR: channels come last."""
        return self.detect(images.permute(0, 3, 1, 2))

    def load_coco(self) -> None:
        with fetching(f"COCO weights of {self.name}", "--weights imagenet or --weights random"):
            self.take_weights(self._fetch_coco().state_dict())

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        """Load those whose shapes fit. Layers that have a row for each class may start afresh."""
        own = self.network.state_dict()
        fitting = {name: w for name, w in weights.items() if w.shape == own[name].shape}
        self.network.load_state_dict(fitting, strict=False)

    def load_imagenet(self) -> None:
        self.take_backbone(pretrained(self.imagenet_backbone))

    def take_backbone(self, classifier: nn.Module) -> None:
        """Each library names a ResNet's layers in its own way, but runs them in the same order."""
        for own, given in zip(_in_order(self.backbone), _in_order(classifier), strict=True):
            own.load_state_dict(given.state_dict())


def _in_order(network: nn.Module) -> list[nn.Module]:
    ran: list[nn.Module] = []
    layers = [each for each in network.modules() if isinstance(each, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [each.register_forward_pre_hook(lambda layer, _: ran.append(layer)) for each in layers]
    with torch.no_grad():
        network.eval()(torch.zeros(1, 3, 64, 64))
    for hook in hooks:
        hook.remove()
    return ran
