"""What a loader yields."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from wheatedge.augment.plan import Plan


class Batch(NamedTuple):
    """The loader never writes to a batch's memory while anything refers to it."""

    images: Tensor
    """uint8 RGB (batch, 3, size, size), channels-last in memory."""
    boxes_xyxy: list[Tensor]
    """For each image, float32 (boxes, 4) in its pixels."""
    labels: list[Tensor]
    """For each image, int64 (boxes,)."""
    indices: Tensor
    """Each image's sample in the data set, on the CPU. A mosaic's partners are not listed."""


def assemble(pixels: Tensor, plan: Plan) -> Batch:
    """The batch for rendered `pixels` (batch, size, size, 3), on their device."""
    counts = plan.box_counts.tolist()
    return Batch(
        pixels.permute(0, 3, 1, 2),
        list(torch.from_numpy(plan.boxes_xyxy).to(pixels.device).split(counts)),
        list(torch.from_numpy(plan.labels).to(pixels.device).split(counts)),
        torch.from_numpy(plan.samples),
    )
