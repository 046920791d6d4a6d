"""AdamW, with Muon's orthogonalised momentum for the hidden weight matrices."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wheatedge.model.backbones.vit import ViTBackbone
from wheatedge.model.build import Network
from wheatedge.training.loop.cuda_graphs import Replayed
from wheatedge.training.settings.fields import Settings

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


def muon_directions(updates: list[Tensor], dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """Each update, orthogonalised as a matrix and scaled to AdamW's size."""
    talls = [update.flatten(1) if _is_tall(update) else update.flatten(1).T for update in updates]
    groups = defaultdict(list)
    for index, tall in enumerate(talls):
        # Rows of zeros change nothing. On a GPU they cost less than more launches would.
        groups[tall.shape[1] if tall.is_cuda else tall.shape].append(index)
    directions = [torch.empty_like(update) for update in updates]
    for members in groups.values():
        stacked = pad_sequence([talls[index] for index in members], batch_first=True).to(dtype)
        for index, wide in zip(members, orthogonalised(stacked.mT), strict=True):
            direction, length = directions[index], len(talls[index])
            matrix = wide[:, :length].T if _is_tall(direction) else wide[:, :length]
            torch.mul(matrix.reshape(direction.shape), _UPDATE_RMS * length**0.5, out=direction)
    return directions


class MuonAdam(torch.optim.Adam):
    """Groups with `muon=True` follow Muon. torch's own takes no convolutions, and needs bf16."""

    def __init__(
        self, groups: list[dict[str, Any]], cuda_graphs: bool, dtype: torch.dtype, **options: Any
    ) -> None:
        super().__init__(groups, **options)
        directions = partial(muon_directions, dtype=dtype)
        self._directions = [Replayed(directions) if cuda_graphs else directions for _ in groups]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group, directions in zip(self.param_groups, self._directions, strict=True):
                weights = [weight for weight in group["params"] if weight.grad is not None]
                if group["muon"] and weights:
                    changes = directions(self._with_momentum(weights))
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                    torch._foreach_add_(weights, changes, alpha=-group["lr"])
        super().step()
        return loss

    def _with_momentum(self, weights: list[Any]) -> list[Tensor]:
        """Nesterov's look ahead. It takes the gradients away, so that Adam passes these over."""
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None
            if not self.state[weight]:
                # Adam's loading expects a step in every state.
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return list(torch._foreach_lerp(gradients, momenta, _MOMENTUM))


def _is_tall(weight: Tensor) -> bool:
    return len(weight) ** 2 > weight.numel()


def make_optimizer(
    model: Network, settings: Settings, precision: str, cuda_graphs: bool
) -> MuonAdam:
    """Each group keeps its `peak_lr`, which the schedule scales."""
    # Muon would double a transformer's step, and the small network beside it needs the full rate.
    vit = model.backbone.transformer if isinstance(model.backbone, ViTBackbone) else None
    backbone = set((vit or model.backbone).parameters())
    groups = defaultdict(list)
    for weight in model.parameters():
        if weight.requires_grad:
            is_matrix = min(len(weight), weight.numel() // len(weight)) >= _MIN_MATRIX_SIDE
            is_depthwise = weight.dim() == 4 and weight.shape[1] == 1
            muon = settings.optimizer.startswith("muon") and is_matrix and not is_depthwise
            muon = muon and not (weight in backbone and (vit or settings.optimizer == "muon-head"))
            groups[weight in backbone, weight.dim() > 1, muon].append(weight)
    return MuonAdam(
        [
            {
                "params": weights,
                "peak_lr": settings.learning_rate * (settings.backbone_rate if in_backbone else 1),
                "weight_decay": settings.weight_decay if decays else 0.0,
                "muon": muon,
            }
            for (in_backbone, decays, muon), weights in groups.items()
        ],
        cuda_graphs,
        torch.bfloat16 if precision == "bf16-mixed" else torch.float32,
        betas=(0.9, 0.99),
        decoupled_weight_decay=settings.optimizer != "adam",
        # A fused step unscales float16 gradients itself, too late for clipping.
        fused=precision != "16-mixed",
    )
