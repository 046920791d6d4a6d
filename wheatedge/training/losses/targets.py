"""A batch's true boxes, padded to one length so that losses need no loop over images."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from wheatedge.model.boxes import to_cxcywh


class Targets(NamedTuple):
    boxes_cxcywh: Tensor  # (batch, most, 4)
    labels: Tensor  # (batch, most)
    valid: Tensor  # (batch, most); each image's boxes come first
    counts: list[int]

    @classmethod
    def pad(cls, boxes_xyxy: list[Tensor], labels: list[Tensor], device: torch.device) -> Targets:
        # A spare image with one box gives a batch with none a slot too: every loss then still
        # reaches every weight, which DDP needs so as not to hang.
        boxes = pad_sequence([*boxes_xyxy, boxes_xyxy[0].new_zeros(1, 4)], batch_first=True)[:-1]
        classes = pad_sequence([*labels, labels[0].new_zeros(1)], batch_first=True)[:-1]
        counts = [len(image_labels) for image_labels in labels]
        valid = torch.arange(classes.shape[1]) < torch.tensor(counts)[:, None]
        boxes = to_cxcywh(boxes.to(device))
        boxes[..., 2:].clamp_(min=1.0)
        return cls(boxes, classes.to(device), valid.to(device), counts)

    def widened(self, slots: int) -> Targets:
        """A copy with this many more empty slots for each image."""
        boxes = functional.pad(self.boxes_cxcywh, (0, 0, 0, slots), value=1)
        labels, valid = (functional.pad(part, (0, slots)) for part in (self.labels, self.valid))
        return Targets(boxes, labels, valid, self.counts)

    def take(self, slots: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """The boxes in these slots (..., batch, n), and their classes as one-hot booleans."""
        images = torch.arange(len(self.labels), device=slots.device)[:, None]
        labels = self.labels[images, slots][..., None]
        return self.boxes_cxcywh[images, slots], labels == torch.arange(
            classes, device=slots.device
        )
