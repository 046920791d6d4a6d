"""Faster R-CNN and FCOS, each on a ResNet-50 with an FPN."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.models import detection

from wheatedge.model.baselines.base import MOST_DETECTIONS, Baseline

_LOWEST_SCORE = 0.01


class _Torchvision(Baseline):
    build: ClassVar[Callable[..., Any]]
    limits: ClassVar[dict[str, float]]
    """Its defaults stop at 100 detections, and at a score that would cut AP short."""
    first_label: int

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = type(self).build(
            weights_backbone=None, num_classes=self.first_label + classes, **self.limits
        )

    @property
    def backbone(self) -> nn.Module:
        return self.network.backbone.body

    def _fetch_coco(self) -> nn.Module:
        return type(self).build(weights="COCO_V1")

    def _run(self, images: Tensor, targets: list[dict[str, Tensor]] | None = None) -> Any:
        # It would otherwise resize to COCO's sizes.
        self.network.transform.min_size = (min(images.shape[2:]),)
        self.network.transform.max_size = max(images.shape[2:])
        return self.network(list(images / 255), targets)

    def loss(self, images: Tensor, boxes_xyxy: list[Tensor], labels: list[Tensor]) -> Tensor:
        targets = [
            {"boxes": boxes, "labels": classes + self.first_label}
            for boxes, classes in zip(boxes_xyxy, labels, strict=True)
        ]
        return torch.stack(list(self._run(images, targets).values())).sum()

    def detect(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self._run(images)

        def padded(field: str) -> Tensor:
            rows = [each[field] for each in found]
            full = rows[0].new_zeros(MOST_DETECTIONS, *rows[0].shape[1:])
            return pad_sequence([full, *rows], batch_first=True)[1:]

        return padded("boxes"), padded("scores"), (padded("labels") - self.first_label).relu()


class FasterRCNN(_Torchvision):
    name, first_label = "faster-rcnn", 1
    build = detection.fasterrcnn_resnet50_fpn
    limits: ClassVar = {
        "box_detections_per_img": MOST_DETECTIONS,
        "box_score_thresh": _LOWEST_SCORE,
    }


class FCOS(_Torchvision):
    name, first_label = "fcos", 0
    build = detection.fcos_resnet50_fpn
    limits: ClassVar = {"detections_per_img": MOST_DETECTIONS, "score_thresh": _LOWEST_SCORE}
