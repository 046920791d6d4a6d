"""Deformable attention that projects a large level's values after sampling them."""

import torch
from torch import Tensor, nn

from wheatedge.model.sampling import DeformableAttention

# An estimate for ONNX Runtime: one query's gathering costs as much as projecting this many cells.
_CELLS_TO_A_QUERY = 12


class LateValues(DeformableAttention):
    """Sampling and projecting are both linear, so either may come first."""

    values: nn.ModuleList
    """A 1x1 convolution for each level, in the place of `value`."""

    def mix(self, pyramid: list[Tensor], grid: Tensor, weights: Tensor) -> Tensor:
        parts = []
        for value, level, places, shares in zip(
            self.values,
            pyramid,
            grid.split(self.points, 3),
            weights.split(self.points, 3),
            strict=True,
        ):
            if level.shape[2] * level.shape[3] < _CELLS_TO_A_QUERY * grid.shape[2]:
                parts.append(self.sample([value(level)], places, shares))
            else:
                parts.append(self._gathered(value, level, places, shares))
        return sum(parts[1:], parts[0])

    def _gathered(self, value: nn.Module, level: Tensor, grid: Tensor, weights: Tensor) -> Tensor:
        _, width, rows, columns = level.shape
        cells, shares = _corners(grid, weights, rows, columns)
        table = level.permute(0, 2, 3, 1).reshape(-1, width)
        # A head at a time, so that what is gathered is still in the cache when it is summed.
        mixed = torch.stack(
            [
                (share[:, :, None] @ nn.functional.embedding(cell, table))[:, :, 0]
                for cell, share in zip(cells.unbind(1), shares.unbind(1), strict=True)
            ],
            1,
        )
        matrices = value.get_parameter("weight").view(self.heads, -1, width).mT
        # Points outside the image read zeros, not the bias.
        bias = value.get_parameter("bias").view(self.heads, 1, -1) * shares.sum(-1, keepdim=True)
        return (mixed @ matrices + bias).mT


def _corners(grid: Tensor, weights: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The four cells about each point, numbered through the batch, and their bilinear weights."""

    def along(axis: int, cells: int) -> tuple[Tensor, Tensor]:
        place = (grid[..., axis] + 1) * (cells / 2) - 0.5
        around = torch.cat([place.floor(), place.floor() + 1], -1)
        inside = around.clamp(0, cells - 1)
        nearness = 1 - (torch.cat([place, place], -1) - around).abs()
        return inside, nearness * (inside == around)

    (x, across), (y, down) = along(0, columns), along(1, rows)
    (above, below), (upper, lower) = (y * columns).chunk(2, -1), down.chunk(2, -1)
    cells = torch.cat([x, x], -1) + torch.cat([above, above, below, below], -1)
    shares = torch.cat([across, across], -1) * torch.cat(
        [upper * weights] * 2 + [lower * weights] * 2, -1
    )
    first = torch.arange(grid.shape[0], device=grid.device).view(-1, 1, 1, 1) * (rows * columns)
    return cells.long() + first, shares
