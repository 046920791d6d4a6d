"""Box geometry on tensors with any leading dimensions. Boxes are float32 pixels throughout."""

import torch
from torch import Tensor

_MAX_LOG_GROWTH = 4.0
EPSILON = 1e-6


def to_xyxy(boxes_cxcywh: Tensor) -> Tensor:
    centres, sides = boxes_cxcywh.chunk(2, -1)
    return torch.cat([centres - 0.5 * sides, centres + 0.5 * sides], -1)


def to_cxcywh(boxes_xyxy: Tensor) -> Tensor:
    low, high = boxes_xyxy.chunk(2, -1)
    return torch.cat([0.5 * (low + high), high - low], -1)


def refine(boxes_cxcywh: Tensor, deltas: Tensor) -> Tensor:
    """Move by a share of the box's own sides and rescale it, so that image size plays no part."""
    centres, sides = boxes_cxcywh.chunk(2, -1)
    shift, growth = deltas.float().chunk(2, -1)
    growth = growth.clamp(-_MAX_LOG_GROWTH, _MAX_LOG_GROWTH).exp()
    return torch.cat([centres + shift * sides, sides * growth], -1)


def intersection(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """Shared area of boxes that broadcast against each other."""
    # A coordinate at a time: broadcasting over a last axis of 2 is several times slower.
    ax1, ay1, ax2, ay2 = first_xyxy.unbind(-1)
    bx1, by1, bx2, by2 = second_xyxy.unbind(-1)
    width = torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)
    height = torch.minimum(ay2, by2) - torch.maximum(ay1, by1)
    return width.relu() * height.relu()


def area(boxes_cxcywh: Tensor) -> Tensor:
    return boxes_cxcywh[..., 2] * boxes_cxcywh[..., 3]
