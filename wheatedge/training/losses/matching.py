"""One-to-one assignment of queries to true boxes."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from wheatedge.model.selection import Predictions
from wheatedge.training.losses.box import overlap, rt_detr_box_loss
from wheatedge.training.losses.targets import Targets

UNMATCHED = -1


@torch.no_grad()
def matching_costs(predictions: Predictions, targets: Targets, size: int) -> Tensor:
    """RT-DETR's costs (layers, batch, boxes, queries), for predictions stacked by layer."""
    logits = predictions.logits.float().mT
    scores = logits.sigmoid()
    if_hit = -0.25 * (1 - scores).square() * functional.logsigmoid(logits)
    if_missed = -0.75 * scores.square() * functional.logsigmoid(-logits)
    classes = targets.labels[..., None].expand(len(logits), -1, -1, logits.shape[-1])
    boxes, truths = predictions.boxes_cxcywh[:, :, None], targets.boxes_cxcywh[:, :, None]
    costs = rt_detr_box_loss(boxes, truths, overlap(boxes, truths), size)
    costs += 2 * (if_hit - if_missed).gather(2, classes)
    # SciPy refuses NaN; the loss stays NaN, and that step is skipped.
    return costs.nan_to_num(1e6, 1e6, 1e6)


def assign(costs: Tensor, counts: list[int]) -> Tensor:
    """(layers, batch, queries): the true box that each query answers for, or `UNMATCHED`.

    An image with more boxes than queries has every query matched and its other boxes left over.
    """
    layers, batch, _, queries = costs.shape
    table, assigned = costs.cpu().numpy(), np.full((layers, batch, queries), UNMATCHED)
    for layer, image in np.ndindex(layers, batch):
        truths, chosen = linear_sum_assignment(table[layer, image, : counts[image]])
        assigned[layer, image, chosen] = truths
    return torch.from_numpy(assigned).to(costs.device)
