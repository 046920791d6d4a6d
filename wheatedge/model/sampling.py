"""Multi-scale deformable attention."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheatedge.model.architecture import Architecture
from wheatedge.model.blocks import zeroed_linear


class DeformableAttention(nn.Module):
    """Each head of each query reads a few points around its box on every level."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, heads, points = architecture.width, architecture.heads, architecture.points
        self.heads, self.points = heads, points
        samples = heads * architecture.levels * points
        self.offsets = zeroed_linear(width, 2 * samples)
        self.offsets.bias = nn.Parameter(_spokes(heads, architecture.levels, points).flatten())
        self.weights = zeroed_linear(width, samples)
        self.value = nn.Conv2d(width, width, 1) if architecture.project_values else nn.Identity()
        self.output = nn.Linear(width, width)

    def forward(self, queries: Tensor, boxes: Tensor, pyramid: list[Tensor]) -> Tensor:
        """`queries` is (batch, n, width); `boxes` is cxcywh, with the image spanning 0 to 1."""
        # Queries go last for the arithmetic: broadcasting over a short last axis is slow.
        centres, sides = boxes.mT[:, None, None].chunk(2, -2)
        offsets = self.offsets(queries).float().mT.unflatten(1, (self.heads, -1, 2))
        grid = ((2 * centres - 1) + offsets * (sides / self.points)).permute(0, 1, 4, 2, 3)
        weights = self.weights(queries).unflatten(-1, (self.heads, -1)).softmax(-1).transpose(1, 2)
        return self.output(self.mix(pyramid, grid, weights).flatten(1, 2).transpose(1, 2))

    def mix(self, pyramid: list[Tensor], grid: Tensor, weights: Tensor) -> Tensor:
        """Points (batch, heads, n, points, 2) and their weights to (batch, heads, channels, n)."""
        return self.sample([self.value(level) for level in pyramid], grid, weights)

    def sample(self, levels: list[Tensor], grid: Tensor, weights: Tensor) -> Tensor:
        # Heads join the batch axis, as GridSample takes only four dimensions.
        grid, weights = (each.transpose(2, 3).flatten(0, 1) for each in (grid, weights))
        samples = [
            functional.grid_sample(self._by_head(level), level_grid, align_corners=False)
            for level, level_grid in zip(levels, grid.split(self.points, 1), strict=True)
        ]
        mixed = (torch.cat(samples, 2) * weights[:, None]).sum(2)
        return mixed.unflatten(0, (-1, self.heads))

    def _by_head(self, level: Tensor) -> Tensor:
        _, width, rows, columns = level.shape
        return level.float().reshape(-1, width // self.heads, rows, columns)


def _spokes(heads: int, levels: int, points: int) -> Tensor:
    """(heads, levels, points, 2): each head starts on its own ray, from centre to box edge."""
    angles = torch.arange(heads) * (2 * math.pi / heads)
    rays = torch.stack([angles.cos(), angles.sin()], -1)
    rays = rays / rays.abs().amax(-1, keepdim=True)
    steps = torch.arange(1, points + 1)[:, None]
    return (rays[:, None, None] * steps).repeat(1, levels, 1, 1)
