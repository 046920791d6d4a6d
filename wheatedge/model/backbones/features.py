"""Any timm network that gives a pyramid of feature maps, taken as it is."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from wheatedge.errors import WheatedgeError
from wheatedge.model.pretrained import pretrained

_TRIAL_SHAPE = (1, 3, 64, 96)


class Normalise(nn.Module):
    """From pixels of 0 to 255 to what a timm network was trained on."""

    gain: Tensor
    offset: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        mean, std = (
            torch.tensor(network.pretrained_cfg[key]).view(1, -1, 1, 1) for key in ("mean", "std")
        )
        self.register_buffer("gain", 1 / (255 * std))
        self.register_buffer("offset", -mean / std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.gain + self.offset


class FeatureBackbone(nn.Module):
    @torch.enable_grad()
    def __init__(self, name: str, strides: tuple[int, ...] = (8, 16, 32)) -> None:
        super().__init__()
        self._name = name
        try:
            whole: Any = timm.create_model(name, features_only=True)
            last = {stride: index for index, stride in enumerate(whole.feature_info.reduction())}
            self._levels = [whole.feature_info.out_indices[last[stride]] for stride in strides]
            self.network: Any = timm.create_model(
                name, features_only=True, out_indices=self._levels
            )
            self.normalise = Normalise(whole)
            levels = self.eval()(torch.zeros(_TRIAL_SHAPE))
        except (RuntimeError, AssertionError, KeyError, ValueError, TypeError) as error:
            raise _unsuitable(name) from error
        height, width = _TRIAL_SHAPE[2:]
        if [level.shape[2:] for level in levels] != [(height // s, width // s) for s in strides]:
            raise _unsuitable(name)
        self.channels = [level.shape[1] for level in levels]
        # Layers past the last level get no gradient, and DDP would wait for one.
        weights = list(self.parameters())
        used = torch.autograd.grad(levels[-1].sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, used, strict=True):
            weight.requires_grad_(gradient is not None)
        self.train()

    def load_pretrained(self, examples: Tensor) -> None:
        network = pretrained(self._name, features_only=True, out_indices=self._levels)
        weights = network.state_dict()
        self.network.load_state_dict({name: weights[name] for name in self.network.state_dict()})

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network(self.normalise(images))


def _unsuitable(name: str) -> WheatedgeError:
    return WheatedgeError(
        f"{name} cannot be a backbone: choose a plain ViT, or a network that takes any image size "
        "and gives feature maps at strides 8, 16 and 32, such as a ResNet or a ConvNeXt."
    )
