"""DETR and RT-DETR, each on a ResNet-50."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torchvision.transforms.functional import normalize

from wheatedge.model.baselines.base import Baseline
from wheatedge.model.boxes import to_cxcywh, to_xyxy

_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class _Transformers(Baseline):
    coco: str

    @property
    def backbone(self) -> nn.Module:
        return self.network.model.backbone.model

    def _fetch_coco(self) -> nn.Module:
        return type(self.network).from_pretrained(self.coco)

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        return self.network(pixels, **options)

    def _scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, images: Tensor, boxes_xyxy: list[Tensor], labels: list[Tensor]) -> Tensor:
        targets = [
            {"boxes": to_cxcywh(boxes) / _sides(images), "class_labels": classes}
            for boxes, classes in zip(boxes_xyxy, labels, strict=True)
        ]
        return self._run(images / 255, labels=targets).loss

    def detect(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self._run(images / 255)
        scores, labels = self._scores(outputs.logits).max(-1)
        return to_xyxy(outputs.pred_boxes * _sides(images)), scores, labels


def _names(classes: int) -> dict[int, str]:
    return {label: str(label) for label in range(classes)}


def _sides(images: Tensor) -> Tensor:
    return torch.tensor([images.shape[3], images.shape[2]] * 2, device=images.device)


class DETR(_Transformers):
    name, coco = "detr", "facebook/detr-resnet-50"

    def __init__(self, classes: int) -> None:
        super().__init__()
        # Its auxiliary loss also puts a norm between decoder layers, which spoils COCO's weights.
        config = transformers.DetrConfig(id2label=_names(classes), auxiliary_loss=False)
        self.network = transformers.DetrForObjectDetection(config)
        # It is built with constant norms, from which a random backbone could never learn.
        for name, layer in list(self.backbone.named_modules()):
            if hasattr(layer, "running_mean"):
                self.backbone.set_submodule(name, nn.BatchNorm2d(len(layer.get_buffer("weight"))))
        self.backbone.requires_grad_()

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        return self.network(normalize(pixels, _IMAGENET_MEAN, _IMAGENET_STD), **options)

    def _scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)[..., :-1]  # The last class is "nothing".


class RTDETR(_Transformers):
    name, coco = "rt-detr", "PekingU/rtdetr_r50vd"
    imagenet_backbone = "resnet50d.ra2_in1k"

    def __init__(self, classes: int) -> None:
        super().__init__()
        # Its authors start scores at 0.01 and norms at 1; transformers' own start learns slowly.
        config = transformers.RTDetrConfig(
            id2label=_names(classes),
            freeze_backbone_batch_norms=False,
            initializer_bias_prior_prob=0.01,
        )
        self.network = transformers.RTDetrForObjectDetection(config)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()

    def loss(self, images: Tensor, boxes_xyxy: list[Tensor], labels: list[Tensor]) -> Tensor:
        # A batch with no boxes has nothing to denoise, but DDP needs every weight reached.
        unused = 0 * self.network.model.denoising_class_embed.weight.sum()
        return super().loss(images, boxes_xyxy, labels) + unused
