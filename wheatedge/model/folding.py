"""Exact rewrites for a network with RT-DETR's projections: its linear steps, multiplied out."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from wheatedge.model.blocks import GSConv
from wheatedge.model.late_values import LateValues
from wheatedge.model.neck import Neck
from wheatedge.model.network import WHDETR
from wheatedge.model.selection import TokenSelector

_Module = TypeVar("_Module", bound=nn.Module)


@torch.no_grad()
def fold_projections(network: WHDETR) -> None:
    """Fold the shuffles into the input projections, and those into the layers that read them.

    The batch norms must have been fused.
    """
    architecture = network.architecture
    projections = [_conv_of(projection) for projection in network.projections]
    if architecture.neck == "gs-bifpn" and architecture.has_gsconv("neck"):
        order = torch.arange(architecture.width).view(-1, 2).T.flatten()
        _unshuffle(network.neck, order.to(projections[0].weight.device))
        for projection in projections:
            projection.weight.copy_(projection.weight[:, order])
    network.projections = nn.ModuleList(nn.Identity() for _ in projections)

    def after_each(layer: nn.Module) -> nn.ModuleList:
        return nn.ModuleList(_composed(projection, layer) for projection in projections)

    selector = network.dense
    network.dense = _rebuilt(
        selector, _FoldedSelector, architecture.width, selector.score.out_features
    )
    network.dense.embeds = after_each(network.dense.embed[0])
    for layer in network.decoder.layers:
        sampling = _rebuilt(layer.get_submodule("sampling"), LateValues, architecture)
        sampling.values = after_each(sampling.value)
        layer.sampling = sampling


def can_fold(network: WHDETR) -> bool:
    architecture = network.architecture
    is_linear = architecture.project_values and not architecture.has_gsconv("head")
    return is_linear and architecture.selection == "tokens"


class _FoldedSelector(TokenSelector):
    embeds: nn.ModuleList

    def embedded(self, pyramid: list[Tensor]) -> Tensor:
        levels = [embed(level) for embed, level in zip(self.embeds, pyramid, strict=True)]
        tokens = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels]
        return self.embed[1](torch.cat(tokens, 1))


class _Reordered(nn.Module):
    """Puts the levels from C5 up, which are small, into the order of the first two's channels."""

    order: Tensor

    def __init__(self, order: Tensor) -> None:
        super().__init__()
        self.register_buffer("order", order)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return levels[:2] + [level.index_select(1, self.order) for level in levels[2:]]


def _unshuffle(neck: Neck, order: Tensor) -> None:
    """Keep the whole pyramid's channels in the order in which a GSConv makes them."""
    for lateral in map(_conv_of, neck.laterals[:2]):
        for parameter in lateral.parameters():
            parameter.copy_(parameter[order])
    for block in neck.fusion.modules():
        if isinstance(block, GSConv):
            block.shuffles = False
            _conv_of(block).weight.copy_(_conv_of(block).weight[:, order])
    neck.fusion = nn.Sequential(_Reordered(order), neck.fusion)


def _conv_of(block: nn.Module) -> nn.Conv2d:
    return next(layer for layer in block.modules() if isinstance(layer, nn.Conv2d))


def _composed(first: nn.Conv2d, second: nn.Module) -> nn.Conv2d:
    """One 1x1 convolution that does the work of one, and of a square linear layer after it."""
    both, matrix = copy.deepcopy(first), second.get_parameter("weight").flatten(1)
    both.weight.copy_((matrix @ first.weight.flatten(1))[..., None, None])
    both.get_parameter("bias").copy_(
        matrix @ first.get_parameter("bias") + second.get_parameter("bias")
    )
    return both


def _rebuilt(module: nn.Module, kind: type[_Module], *arguments: object) -> _Module:
    """A `kind(*arguments)` that takes over this module's weights."""
    with torch.device("meta"):
        rebuilt = kind(*arguments)
    rebuilt.load_state_dict(module.state_dict(), assign=True)
    return rebuilt.eval().requires_grad_(False)
