"""The whole training loss of one batch. No shape depends on values, so a GPU can replay it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wheatedge.model.network import Outputs
from wheatedge.model.selection import Predictions
from wheatedge.training.losses.box import box_loss
from wheatedge.training.losses.denoising import near_copies
from wheatedge.training.losses.dense import dense_losses
from wheatedge.training.losses.distillation import distillation_loss
from wheatedge.training.losses.matching import UNMATCHED
from wheatedge.training.losses.targets import Targets
from wheatedge.training.settings.fields import Settings

_HALF_A_HIT, _HIT_STEEPNESS = 0.45, 12
"""A soft step in IoU, at about the 0.5 from which a box is scored as a hit."""


class Losses(NamedTuple):
    """Each is a mean over true boxes."""

    score: Tensor
    box: Tensor
    dense_score: Tensor
    dense_box: Tensor
    denoising: Tensor
    distillation: Tensor


def to_match(outputs: Outputs) -> Predictions:
    """The predictions that are matched one to one, stacked by layer."""
    selection = outputs.selection
    return _stacked([selection.predictions] * (selection.dense is None) + outputs.layers)


def losses(
    outputs: Outputs,
    targets: Targets,
    assigned: Tensor,
    grid: tuple[int, int],
    settings: Settings,
    taught: Sequence[Predictions] = (),
) -> Losses:
    """`assigned` belongs to `to_match(outputs)`, and `grid` is P3's rows and columns."""
    dense_score = dense_box = denoising = distillation = targets.boxes_cxcywh.new_zeros(())
    if outputs.selection.dense is not None:
        dense_score, dense_box = dense_losses(outputs.selection.dense, targets, grid, settings)
    score, box = _paired_losses(to_match(outputs), targets, assigned, settings)

    if outputs.denoised:
        predictions = _stacked(outputs.denoised)
        groups = predictions.logits.shape[2] // (2 * targets.valid.shape[1])
        known = near_copies(targets, groups)
        denoising = torch.add(*_paired_losses(predictions, targets, known, settings)) / groups

    boxes = targets.valid.sum().clamp(min=1)
    if taught and outputs.selection.dense is not None:
        distillation = distillation_loss(outputs.selection.dense, taught, boxes, settings)
    parts = (part / boxes for part in (score, box, dense_score, dense_box, denoising))
    return Losses._make([*parts, distillation])


def _stacked(layers: list[Predictions]) -> Predictions:
    return Predictions(*(torch.stack(part) for part in zip(*layers, strict=True)))


def _paired_losses(
    predictions: Predictions, targets: Targets, assigned: Tensor, settings: Settings
) -> tuple[Tensor, Tensor]:
    """Score and box losses, summed. A paired query's score should follow its IoU; others', zero."""
    logits, is_paired = predictions.logits, assigned != UNMATCHED
    truths, classes = targets.take(assigned.clamp(min=0), logits.shape[-1])
    boxes, iou = box_loss(predictions.boxes_cxcywh, truths, settings)

    scores, is_hit = logits.detach().sigmoid(), classes & is_paired[..., None]
    wanted = iou[..., None] * is_hit
    if settings.score_loss == "varifocal":
        weights = torch.where(is_hit, wanted, 0.75 * scores.square())
    elif settings.score_loss == "hit":
        # A count cares whether a box is on a head, not how tightly it fits.
        weights = scores.masked_fill(is_hit, 1)
        wanted = (_HIT_STEEPNESS * (wanted - _HALF_A_HIT)).sigmoid() * is_hit
    else:
        # DEIM's matchability-aware loss, which also learns from poor matches.
        weights, wanted = (scores**1.5).masked_fill(is_hit, 1), wanted**1.5
    score = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
    return score, (boxes * is_paired).sum()
