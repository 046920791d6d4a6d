"""Learning, at every cell of P3, what trained models see in the same augmented images."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import teachers_classes
from wheatedge.model.architecture import SIZE_MULTIPLE
from wheatedge.model.blocks import as_tokens
from wheatedge.model.file import load_network
from wheatedge.model.network import WHDETR
from wheatedge.model.selection import P3_STRIDE, PeakSelector, Predictions
from wheatedge.model_info import ModelInfo
from wheatedge.training.losses.box import box_loss
from wheatedge.training.settings.fields import Settings

_LEAST_HEAT = 0.1
"""Below this, a teacher's box is of nothing."""


class Teacher:
    """Not a torch module, so that it stays out of the checkpoints and the optimiser."""

    def __init__(self, name: str, student: ModelInfo) -> None:
        network, info = load_network(name)
        classes = teachers_classes(name, info, student.class_names)
        if not (isinstance(network, WHDETR) and isinstance(network.dense, PeakSelector)):
            raise WheatedgeError(f"The teacher {name} must be a wh-detr-n or a wh-detr-s.")
        self.network, self._head = network.to(memory_format=torch.channels_last), network.dense
        self._classes, self._zoom = classes, info.object_size / student.object_size

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Predictions:
        """On the student's grid and in its pixels. It sees objects at the size that it knows."""
        side = images.shape[2]
        shown = SIZE_MULTIPLE * max(2, round(side * self._zoom / SIZE_MULTIPLE))
        if shown != side:
            images = functional.interpolate(images.float(), shown, mode="bilinear", antialias=True)
        p3 = self.network.pyramid(images)[0]
        logits, boxes = self._head.at_every_cell(as_tokens(self._head.tower(p3)), p3)
        # One at a time: a list of indices is a copy from the host, which a CUDA graph cannot hold.
        classes = [logits[..., label, None] for label in self._classes]
        maps = torch.cat([*classes, boxes * (side / shown)], -1)
        maps = maps.mT.unflatten(2, p3.shape[2:])
        maps = functional.interpolate(maps, side // P3_STRIDE, mode="bilinear").flatten(2).mT
        return Predictions(maps[..., :-4], maps[..., -4:])


def distillation_loss(
    dense: Predictions, taught: Sequence[Predictions], boxes: Tensor, settings: Settings
) -> Tensor:
    """For each of the `boxes` true boxes: how far the student is from the teachers' mean."""
    heats = torch.stack([each.logits.sigmoid() for each in taught])
    heat, strengths = heats.mean(0), heats.amax(-1, keepdim=True) + 1e-6
    shares = strengths / strengths.sum(0)
    wanted = (torch.stack([each.boxes_cxcywh for each in taught]) * shares).sum(0)
    # Less the heat's own entropy, so that a student who agrees has no loss.
    surprise = functional.binary_cross_entropy_with_logits(dense.logits, heat, reduction="sum")
    surprise = surprise - functional.binary_cross_entropy(heat, heat, reduction="sum")
    weights = heat.amax(-1) * (heat.amax(-1) > _LEAST_HEAT)
    distance = (box_loss(dense.boxes_cxcywh, wanted, settings)[0] * weights).sum()
    return settings.teacher_weight * (surprise / boxes + distance / weights.sum().clamp(min=1))
