"""Contrastive denoising: near copies of true boxes must be restored, and far ones rejected."""

import torch

from wheatedge.model.boxes import to_cxcywh, to_xyxy
from wheatedge.model.decoder import NoisedQueries
from wheatedge.training.losses.matching import UNMATCHED
from wheatedge.training.losses.targets import Targets

_LABEL_NOISE = 0.25


def noise(targets: Targets, classes: int, copies: int, seed: int) -> NoisedQueries:
    """Groups of [a near copy of each box, a far copy of each], with about `copies` near ones.

    Padding slots hold tiny boxes in a corner, which are simply more negatives.
    """
    device = targets.labels.device
    random = torch.Generator(device).manual_seed(seed)
    batch, most = targets.labels.shape
    shape = (batch, max(1, copies // most), 2, most)

    def uniform(*tail: int) -> torch.Tensor:
        return torch.rand(*shape, *tail, generator=random, device=device)

    boxes = targets.boxes_cxcywh[:, None, None]
    is_far = torch.arange(2, device=device)[:, None, None]
    reach = (uniform(4) + is_far) * (uniform(4) - 0.5).sign()
    noised = to_cxcywh(to_xyxy(boxes) + 0.5 * reach * boxes[..., [2, 3, 2, 3]])
    noised[..., 2:] = noised[..., 2:].abs().clamp(min=1.0)
    labels = torch.where(
        uniform() < _LABEL_NOISE, (uniform() * classes).long(), targets.labels[:, None, None]
    )
    return NoisedQueries(labels.flatten(1), noised.flatten(1, 3), 2 * most)


def near_copies(targets: Targets, groups: int) -> torch.Tensor:
    """(batch, noised queries): their assignment, which is known without matching."""
    slots = torch.arange(targets.valid.shape[1], device=targets.valid.device)
    near = torch.where(targets.valid, slots, UNMATCHED)
    return torch.cat([near, torch.full_like(near, UNMATCHED)], 1).repeat(1, groups)
