"""The whole training loss of one batch."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wheatedge.model.network import Outputs
from wheatedge.model.selection import Guesses
from wheatedge.training.box_loss import box_loss
from wheatedge.training.denoising import near_copies
from wheatedge.training.dense_loss import dense_losses
from wheatedge.training.matching import Pairs, match
from wheatedge.training.settings import Settings
from wheatedge.training.targets import Targets


class Losses(NamedTuple):
    """Each is a mean over true boxes."""

    score: Tensor
    box: Tensor
    dense_score: Tensor
    dense_box: Tensor
    denoising: Tensor


def losses(outputs: Outputs, targets: Targets, grid: tuple[int, int], settings: Settings) -> Losses:
    """`grid` is P3's rows and columns."""
    dense_score = dense_box = denoising = targets.boxes_cxcywh.new_zeros(())
    matched = outputs.layers
    if outputs.selection.dense is None:
        matched = [outputs.selection.guesses, *matched]
    else:
        dense_score, dense_box = dense_losses(outputs.selection.dense, targets, grid, settings)
    guesses = _stacked(matched)
    score, box = _paired_losses(guesses, targets, match(guesses, targets, settings.size), settings)

    if outputs.denoised:
        guesses = _stacked(outputs.denoised)
        groups = guesses.logits.shape[2] // (2 * targets.valid.shape[1])
        pairs = near_copies(targets, len(outputs.denoised), groups)
        denoising = torch.add(*_paired_losses(guesses, targets, pairs, settings)) / groups

    boxes = max(1, sum(targets.counts))
    return Losses(*(part / boxes for part in (score, box, dense_score, dense_box, denoising)))


def _stacked(layers: list[Guesses]) -> Guesses:
    return Guesses(*(torch.stack(part) for part in zip(*layers, strict=True)))


def _paired_losses(
    guesses: Guesses, targets: Targets, pairs: Pairs, settings: Settings
) -> tuple[Tensor, Tensor]:
    """Score and box losses, summed. A paired query's score should be its IoU; any other's, zero."""
    query, truth = pairs[:3], (pairs.image, pairs.truth)
    boxes, iou = box_loss(guesses.boxes_cxcywh[query], targets.boxes_cxcywh[truth], settings)

    logits, paired = guesses.logits, (*query, targets.labels[truth])
    scores, wanted = logits.detach().sigmoid(), torch.zeros_like(logits)
    if settings.score_loss == "varifocal":
        weights = 0.75 * scores.square()
        weights[paired], wanted[paired] = iou, iou
    else:
        # DEIM's matchability-aware loss, which also learns from poor matches.
        weights = scores**1.5
        weights[paired], wanted[paired] = 1.0, iou**1.5
    score = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
    return score, boxes.sum()
