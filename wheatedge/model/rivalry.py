"""How far better-scored queries overlap each query: what a DETR is otherwise slow to learn."""

import torch
from torch import Tensor, nn

from wheatedge.model.boxes import EPSILON, area, intersection, to_xyxy
from wheatedge.model.selection import Predictions

# Of two equal scores the earlier query is the better, so one of a tied pair always yields.
_TIE_BREAK = 1e-5
# Penalties are many logits large; the gain lets an optimiser's small steps reach them.
_PENALTY_GAIN = 4.0


def rival_overlaps(predictions: Predictions) -> Tensor:
    """(batch, n, 2): the largest IoU with a better query, and share of own area, both squared."""
    logits, boxes = predictions.logits.detach(), predictions.boxes_cxcywh.detach()
    rank = logits.amax(-1) - _TIE_BREAK * torch.arange(logits.shape[1], device=logits.device)
    corners, areas = to_xyxy(boxes), area(boxes) + EPSILON
    shared = intersection(corners[:, :, None], corners[:, None])
    shared = shared * (rank[:, None] > rank[:, :, None])
    iou = shared / (areas[:, :, None] + areas[:, None] - shared)
    overlaps = torch.stack([iou.amax(-1), shared.amax(-1) / areas], -1)
    return overlaps * overlaps


class Rivalry(nn.Module):
    """Turns a query's overlaps into a term for its embedding and a penalty on its score."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(2, width, bias=False)
        self.penalty = nn.Parameter(torch.tensor([1.0, 0.25]))

    def forward(self, overlaps: Tensor) -> tuple[Tensor, Tensor]:
        penalty = (overlaps * (_PENALTY_GAIN * self.penalty)).sum(-1, keepdim=True)
        return self.embed(overlaps), penalty
