"""AdamW, with Muon's orthogonalised momentum for the hidden weight matrices."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wheatedge.model.network import WHDETR
from wheatedge.training.settings import Settings

_MOMENTUM = 0.9
_MIN_MATRIX_SIDE = 16
# Keller Jordan's quintic: five rounds bring every singular value near 1.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
# AdamW's typical update RMS, so that one learning rate serves both rules.
_UPDATE_RMS = 0.2


def orthogonalised(matrices: Tensor) -> Tensor:
    """Nearly U @ V.T of each matrix's SVD, for (n, rows, columns) with rows <= columns."""
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class MuonAdam(torch.optim.Adam):
    """Groups with `muon=True` follow Muon. torch's own takes no convolutions, and needs bf16."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group["muon"]:
                    self._muon_step(group)
        super().step()
        return loss

    def _muon_step(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                # Adam's loading expects a step in every state.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = weight.grad.lerp(state["momentum"], _MOMENTUM).flatten(1)
            weight.grad = None  # Adam then passes it over.
            update = update.T if _is_tall(weight) else update
            by_shape[update.shape].append((weight, update))

        for (_, columns), members in by_shape.items():
            updates = orthogonalised(torch.stack([update for _, update in members]))
            for (weight, _), update in zip(members, updates, strict=True):
                update = (update.T if _is_tall(weight) else update).reshape(weight.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-group["lr"] * _UPDATE_RMS * columns**0.5)


def _is_tall(weight: Tensor) -> bool:
    return len(weight) ** 2 > weight.numel()


def make_optimizer(model: WHDETR, settings: Settings, fused: bool) -> MuonAdam:
    """Each group keeps its `peak_lr`, which the schedule scales."""
    groups = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            is_matrix = min(len(weight), weight.numel() // len(weight)) >= _MIN_MATRIX_SIDE
            is_depthwise = weight.dim() == 4 and weight.shape[1] == 1
            muon = settings.optimizer == "muon" and is_matrix and not is_depthwise
            groups[name.startswith("backbone."), weight.dim() > 1, muon].append(weight)
    return MuonAdam(
        [
            {
                "params": weights,
                "peak_lr": settings.learning_rate * (settings.backbone_rate if backbone else 1),
                "weight_decay": settings.weight_decay if decays else 0.0,
                "muon": muon,
            }
            for (backbone, decays, muon), weights in groups.items()
        ],
        betas=(0.9, 0.99),
        decoupled_weight_decay=settings.optimizer != "adam",
        fused=fused,
    )
