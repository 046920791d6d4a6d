"""One-to-one assignment of queries to true boxes."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from wheatedge.model.selection import Guesses
from wheatedge.training.box_loss import overlap, rt_detr_box_loss
from wheatedge.training.targets import Targets


class Pairs(NamedTuple):
    """Indices, one entry for each query that answers for a true box."""

    layer: Tensor
    image: Tensor
    query: Tensor
    truth: Tensor


@torch.no_grad()
def match(guesses: Guesses, targets: Targets, size: int) -> Pairs:
    """RT-DETR's cheapest assignment, for guesses stacked as (layers, batch, queries, ...).

    An image with more boxes than queries has every query matched and its other boxes left over.
    """
    logits = guesses.logits.float()
    scores = logits.sigmoid()
    if_hit = -0.25 * (1 - scores).square() * functional.logsigmoid(logits)
    if_missed = -0.75 * scores.square() * functional.logsigmoid(-logits)
    classes = targets.labels[None, :, None].expand(*logits.shape[:3], -1)
    boxes, truths = guesses.boxes_cxcywh[..., None, :], targets.boxes_cxcywh[:, None]
    cost = rt_detr_box_loss(boxes, truths, overlap(boxes, truths), size)
    cost += 2 * (if_hit - if_missed).gather(-1, classes)
    # SciPy refuses NaN; the loss stays NaN, and that step is skipped.
    costs = cost.nan_to_num(1e6, 1e6, 1e6).cpu().numpy()

    pairs = []
    for layer, image in np.ndindex(costs.shape[:2]):
        query, truth = linear_sum_assignment(costs[layer, image, :, : targets.counts[image]])
        pairs.append([np.full_like(query, layer), np.full_like(query, image), query, truth])
    return Pairs(*torch.from_numpy(np.concatenate(pairs, 1)).to(cost.device))
