"""How far a box is from its truth. Arguments are cxcywh boxes that broadcast together."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from wheatedge.model.boxes import EPSILON, area, intersection, to_xyxy
from wheatedge.training.settings.fields import Settings


class Overlap(NamedTuple):
    iou: Tensor
    giou: Tensor
    enclosing_width: Tensor
    enclosing_height: Tensor


def overlap(predicted: Tensor, truth: Tensor) -> Overlap:
    first, second = to_xyxy(predicted), to_xyxy(truth)
    shared = intersection(first, second)
    union = area(predicted) + area(truth) - shared + EPSILON
    width, height = (
        torch.maximum(first[..., axis + 2], second[..., axis + 2])
        - torch.minimum(first[..., axis], second[..., axis])
        for axis in (0, 1)
    )
    iou = shared / union
    return Overlap(iou, iou - 1 + union / (width * height + EPSILON), width, height)


def eiou_loss(
    predicted: Tensor, truth: Tensor, shape: Overlap, alpha: float, beta: float
) -> Tensor:
    """Centre, width and height errors, each squared and over the enclosing box's own square."""
    dx, dy, dw, dh = (predicted - truth).square().unbind(-1)
    width = shape.enclosing_width.square() + EPSILON
    height = shape.enclosing_height.square() + EPSILON
    return 1 - shape.iou + (dx + dy) / (width + height) + alpha * dw / width + beta * dh / height


def ciou_loss(predicted: Tensor, truth: Tensor, shape: Overlap) -> Tensor:
    """The centre error, and a term for the aspect ratio that counts more as IoU rises."""
    angles = [torch.atan(boxes[..., 2] / boxes[..., 3]) for boxes in (predicted, truth)]
    aspect = ((angles[0] - angles[1]) * (2 / math.pi)).square()
    weight = (aspect / (1 - shape.iou + aspect + EPSILON)).detach()
    return eiou_loss(predicted, truth, shape, alpha=0, beta=0) + weight * aspect


def wiou_loss(predicted: Tensor, truth: Tensor, shape: Overlap) -> Tensor:
    """Wise-IoU v1: the IoU loss, magnified by the centre error over a constant enclosing box."""
    diagonal = shape.enclosing_width.square() + shape.enclosing_height.square() + EPSILON
    distance = (predicted - truth)[..., :2].square().sum(-1)
    return (distance / diagonal.detach()).exp() * (1 - shape.iou)


def rt_detr_box_loss(predicted: Tensor, truth: Tensor, shape: Overlap, size: int) -> Tensor:
    """L1 in shares of the input's side, and GIoU, at RT-DETR's weights."""
    return (5 / size) * (predicted - truth).abs().sum(-1) + 2 * (1 - shape.giou)


def box_loss(predicted: Tensor, truth: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """Each pair's loss (the WH-DETR paper's Eq. 11), and its IoU without a gradient."""
    shape = overlap(predicted, truth)
    loss = rt_detr_box_loss(predicted, truth, shape, settings.size)
    if settings.added_loss != "none":
        eiou = partial(eiou_loss, alpha=settings.eiou_alpha, beta=settings.eiou_beta)
        choices: dict[str, Callable[..., Tensor]] = {
            "eiou": eiou,
            "ciou": ciou_loss,
            "wiou": wiou_loss,
        }
        loss = loss + settings.eiou_weight * choices[settings.added_loss](predicted, truth, shape)
    return loss, shape.iou.detach()
