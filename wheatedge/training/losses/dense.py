"""Supervision of every cell of P3, which teaches far faster than one match a box."""

import torch
from torch import Tensor
from torch.nn import functional

from wheatedge.model.selection import P3_STRIDE, Predictions
from wheatedge.training.losses.box import box_loss
from wheatedge.training.losses.targets import Targets
from wheatedge.training.settings.fields import Settings

_SIGMAS_A_SIDE = 7
_NEAR_CENTRE = 0.2


def gaussians(targets: Targets, rows: int, columns: int) -> Tensor:
    """(batch, boxes, cells): a bell over each box, exactly 1 at the cell nearest its centre."""

    def along(axis: int, cells: int) -> Tensor:
        boxes = targets.boxes_cxcywh
        places = (torch.arange(cells, device=boxes.device) + 0.5) * P3_STRIDE
        sigmas = boxes[..., axis + 2, None] / _SIGMAS_A_SIDE
        spread = ((places - boxes[..., axis, None]) / sigmas).square()
        # The floor keeps products clear of denormals, which are very slow on a CPU.
        return (0.5 * (spread.amin(-1, keepdim=True) - spread)).clamp(min=-30).exp()

    vertical = along(1, rows) * targets.valid[..., None]
    return (vertical[..., None] * along(0, columns)[:, :, None]).flatten(2)


def dense_losses(
    dense: Predictions, targets: Targets, grid: tuple[int, int], settings: Settings
) -> tuple[Tensor, Tensor]:
    """The heat map's focal loss and the near-centre cells' box loss, summed over true boxes."""
    heat, owner = gaussians(targets, *grid).max(1)
    logits = dense.logits
    truths, classes = targets.take(owner, logits.shape[-1])
    # Every box weighs the same, however many cells it covers.
    weights = heat * (heat > _NEAR_CENTRE)
    totals = torch.zeros_like(targets.boxes_cxcywh[..., 0]).scatter_add_(1, owner, weights)
    weights = weights / totals.gather(1, owner).clamp(min=_NEAR_CENTRE)
    boxes = (box_loss(dense.boxes_cxcywh, truths, settings)[0] * weights).sum()

    wanted = heat[..., None] * classes
    scores = logits.sigmoid()
    at_centre = (1 - scores).square() * functional.logsigmoid(logits)
    elsewhere = (1 - wanted) ** 4 * scores.square() * functional.logsigmoid(-logits)
    return -torch.where(wanted == 1, at_centre, elsewhere).sum(), boxes
