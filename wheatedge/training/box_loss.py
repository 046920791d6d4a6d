"""How far a box is from its truth. Arguments are cxcywh boxes that broadcast together."""

from typing import NamedTuple

import torch
from torch import Tensor

from wheatedge.model.boxes import EPSILON, area, intersection, to_xyxy
from wheatedge.training.settings import Settings


class Overlap(NamedTuple):
    iou: Tensor
    giou: Tensor
    enclosing_width: Tensor
    enclosing_height: Tensor


def overlap(guess: Tensor, truth: Tensor) -> Overlap:
    first, second = to_xyxy(guess), to_xyxy(truth)
    shared = intersection(first, second)
    union = area(guess) + area(truth) - shared + EPSILON
    width, height = (
        torch.maximum(first[..., axis + 2], second[..., axis + 2])
        - torch.minimum(first[..., axis], second[..., axis])
        for axis in (0, 1)
    )
    iou = shared / union
    return Overlap(iou, iou - 1 + union / (width * height + EPSILON), width, height)


def eiou_loss(guess: Tensor, truth: Tensor, shape: Overlap, alpha: float, beta: float) -> Tensor:
    """Centre, width and height errors, each squared and over the enclosing box's own square."""
    dx, dy, dw, dh = (guess - truth).square().unbind(-1)
    width = shape.enclosing_width.square() + EPSILON
    height = shape.enclosing_height.square() + EPSILON
    return 1 - shape.iou + (dx + dy) / (width + height) + alpha * dw / width + beta * dh / height


def rt_detr_box_loss(guess: Tensor, truth: Tensor, shape: Overlap, size: int) -> Tensor:
    """L1 in shares of the input's side, and GIoU, at RT-DETR's weights."""
    return (5 / size) * (guess - truth).abs().sum(-1) + 2 * (1 - shape.giou)


def box_loss(guess: Tensor, truth: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """Each pair's loss (the WH-DETR paper's Eq. 11), and its IoU without a gradient."""
    shape = overlap(guess, truth)
    eiou = eiou_loss(guess, truth, shape, settings.eiou_alpha, settings.eiou_beta)
    loss = rt_detr_box_loss(guess, truth, shape, settings.size) + settings.eiou_weight * eiou
    return loss, shape.iou.detach()
