"""From the backbone's C3 to C5 to the feature pyramid: AIFI, then GS-BiFPN or a plainer one."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheatedge.model.architecture import Architecture
from wheatedge.model.blocks import ConvNorm, FeedForward, GSConv, SelfAttention, as_tokens

Conv = Callable[[int, int, int], nn.Module]


class AIFI(nn.Module):
    """One transformer layer over the cells of C5."""

    def __init__(self, width: int, heads: int, feedforward_width: int) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads)
        self.feedforward = FeedForward(width, feedforward_width)

    def forward(self, features: Tensor) -> Tensor:
        _, channels, rows, columns = features.shape
        positions = _sine_positions(rows, columns, channels, features.device)
        tokens = self.feedforward(self.attention(as_tokens(features), positions))
        return tokens.transpose(1, 2).unflatten(2, (rows, columns))


def _sine_positions(rows: int, columns: int, channels: int, device: torch.device) -> Tensor:
    """(cells, channels): sines and cosines of each cell's row and column."""
    frequencies = (
        torch.arange(channels // 4, device=device) * (-4 * math.log(1e4) / channels)
    ).exp()
    cells = torch.cartesian_prod(*(torch.arange(n, device=device) for n in (rows, columns)))
    angles = (cells[..., None] * frequencies).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], 1)


class Merge(nn.Module):
    """BiFPN's normalised weighted sum."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))

    def forward(self, maps: list[Tensor]) -> Tensor:
        weights = self.weights.relu()
        weights = weights / (weights.sum() + 1e-4)
        total = weights[0] * maps[0]
        for index in range(1, len(maps)):
            total = total + weights[index] * maps[index]
        return total


class GSBiFPN(nn.Module):
    """A top-down pass, then a bottom-up one in which P3 also feeds every level from P5 up."""

    def __init__(self, width: int, levels: int, conv: Conv = GSConv) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(width, width, 3) for _ in range(levels))
        self.merges = nn.ModuleList(
            Merge(2 + (level < levels - 1) + (level > 1)) for level in range(1, levels)
        )

    def forward(self, laterals: list[Tensor]) -> list[Tensor]:
        from_above: dict[int, Tensor] = {}
        top_down = laterals[-1]
        for level in reversed(range(len(laterals) - 1)):
            from_above[level] = _enlarged(top_down, laterals[level])
            top_down = laterals[level] + from_above[level]

        pyramid = [self.convs[0](top_down)]
        detail = pyramid[0]
        for level, merge in enumerate(self.merges, 1):
            detail = _halve(detail)
            maps = [laterals[level], detail]
            if level in from_above:
                maps.append(from_above[level])
            if level > 1:
                maps.append(_halve(pyramid[-1]))
            pyramid.append(self.convs[level](merge(maps)))
        return pyramid


class FPN(nn.Module):
    """A top-down pass, and a convolution of each sum."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(ConvNorm(width, width, 3) for _ in range(levels))

    def forward(self, laterals: list[Tensor]) -> list[Tensor]:
        sums = [laterals[-1]]
        for lateral in reversed(laterals[:-1]):
            sums.insert(0, lateral + _enlarged(sums[0], lateral))
        return [conv(level) for conv, level in zip(self.convs, sums, strict=True)]


class BiFPN(nn.Module):
    """One layer of EfficientDet's: a merge and a convolution at each node, down and then up."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()

        def node(inputs: int) -> nn.Module:
            return nn.Sequential(Merge(inputs), ConvNorm(width, width, 3))

        self.downwards = nn.ModuleList(node(2) for _ in range(levels - 1))
        self.upwards = nn.ModuleList(node(2 + (level < levels - 1)) for level in range(1, levels))

    def forward(self, laterals: list[Tensor]) -> list[Tensor]:
        top_down = [laterals[-1]]
        for node, lateral in zip(self.downwards, reversed(laterals[:-1]), strict=True):
            top_down.insert(0, node([lateral, _enlarged(top_down[0], lateral)]))
        pyramid = [top_down[0]]
        for level, node in enumerate(self.upwards, 1):
            middle = [top_down[level]] if level < len(laterals) - 1 else []
            pyramid.append(node([laterals[level], *middle, _halve(pyramid[-1])]))
        return pyramid


def _fusion(architecture: Architecture) -> nn.Module:
    shape = architecture.width, architecture.levels
    if architecture.neck == "gs-bifpn":
        return GSBiFPN(*shape, GSConv if architecture.has_gsconv("neck") else ConvNorm)
    return {"none": nn.Identity, "fpn": FPN, "bifpn": BiFPN}[architecture.neck](*shape)


def _enlarged(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[-2:])


def _halve(features: Tensor) -> Tensor:
    return functional.max_pool2d(features, 2, ceil_mode=True)


class Neck(nn.Module):
    def __init__(self, architecture: Architecture, backbone_channels: list[int]) -> None:
        super().__init__()
        width = architecture.width
        self.laterals = nn.ModuleList(
            ConvNorm(channels, width, activate=False) for channels in backbone_channels
        )
        self.aifi = AIFI(width, architecture.heads, architecture.feedforward_width)
        self.extra_levels = nn.ModuleList(
            ConvNorm(width, width, 3, stride=2, activate=False)
            for _ in range(architecture.levels - len(backbone_channels))
        )
        self.fusion = _fusion(architecture)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels = [project(level) for project, level in zip(self.laterals, features, strict=True)]
        levels[-1] = self.aifi(levels[-1])
        for shrink in self.extra_levels:
            levels.append(shrink(levels[-1]))
        return self.fusion(levels)
