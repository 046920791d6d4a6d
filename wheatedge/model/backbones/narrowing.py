"""Thinning a MobileNet's hidden layers, while keeping what it computes on the user's images."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

_RIDGE = 1e-4
_VECTOR_CHANNELS = 16  # Convolutions run fastest on whole vectors of channels.


class _ConvNorm(NamedTuple):
    conv: nn.Conv2d
    norm: nn.BatchNorm2d


@torch.no_grad()
def narrow(stages: nn.Sequential, share: float, examples: Tensor | None = None) -> None:
    """Keep `share` of the channels of the stem and of each layer that expands.

    With `examples`, the kept channels are those from which the rest are best predicted, and the
    next layer is refitted to them. Without, it only sets the shapes, for weights loaded later.
    """
    spans = list(_hidden_spans(stages))
    moments: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def measure(conv: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].transpose(0, 1).flatten(1)
        moments[conv] = values.mean(1).double(), values.cov().double()

    if examples is not None:
        hooks = [reader.conv.register_forward_pre_hook(measure) for _, reader in spans]
        stages.eval()(examples)
        for hook in hooks:
            hook.remove()
    for writers, reader in spans:
        count = _VECTOR_CHANNELS * max(1, round(share * reader.conv.in_channels / _VECTOR_CHANNELS))
        if examples is None:
            kept = torch.arange(count)
            reader.conv.weight = nn.Parameter(reader.conv.weight[:, kept])
        else:
            kept = _refit(reader, *moments[reader.conv], count)
        reader.conv.in_channels = count
        for writer in writers:
            _keep_outputs(writer, kept)


def _hidden_spans(stages: nn.Module) -> Iterator[tuple[list[_ConvNorm], _ConvNorm]]:
    """Each widening convolution with any depthwise one after it, and the layer that reads them."""
    convs = [layer for layer in stages.modules() if isinstance(layer, nn.Conv2d)]
    norms = [layer for layer in stages.modules() if isinstance(layer, nn.BatchNorm2d)]
    writers: list[_ConvNorm] = []
    for layer in map(_ConvNorm, convs, norms):
        if layer.conv.groups > 1:
            writers += [layer] * bool(writers)
        elif writers:
            yield writers, layer
            writers = []
        elif layer.conv.out_channels >= 2 * layer.conv.in_channels:
            writers = [layer]


def _refit(reader: _ConvNorm, mean: Tensor, covariance: Tensor, count: int) -> Tensor:
    """Choose `count` inputs, and give `reader` least-squares weights on those alone."""
    weight, norm = reader.conv.weight.double(), reader.norm
    covariance = covariance + _RIDGE * covariance.diagonal().mean() * torch.eye(len(mean))
    gain = norm.weight / (norm.get_buffer("running_var") + norm.eps).sqrt()
    kept = _best_predictors(
        (weight * gain.view(-1, 1, 1, 1)).movedim(1, -1).flatten(0, 2), covariance, count
    )
    slopes = torch.linalg.solve(covariance[kept][:, kept], covariance[kept]).T
    norm.get_buffer("running_mean").sub_(weight.sum((2, 3)) @ (mean - slopes @ mean[kept]))
    reader.conv.weight = nn.Parameter(
        torch.einsum("oihw,ik->okhw", weight, slopes).float().contiguous()
    )
    return kept


def _best_predictors(weight: Tensor, covariance: Tensor, count: int) -> Tensor:
    """Greedily, the inputs that explain most of the variance of `weight @ inputs`."""
    left, effects = covariance.clone(), weight @ covariance
    taken = torch.zeros(len(left), dtype=torch.bool)
    for _ in range(count):
        best = (effects.square().sum(0) / left.diagonal()).masked_fill(taken, -1).argmax()
        taken[best] = True
        explained = left[best] / left[best, best]
        effects.addr_(effects[:, best].clone(), explained, alpha=-1)
        left.addr_(left[best].clone(), explained, alpha=-1)
    return taken.nonzero()[:, 0]


def _keep_outputs(layer: _ConvNorm, kept: Tensor) -> None:
    conv, norm = layer
    conv.weight = nn.Parameter(conv.weight[kept])
    conv.out_channels = norm.num_features = len(kept)
    if conv.groups > 1:
        conv.in_channels = conv.groups = len(kept)
    norm.weight, norm.bias = nn.Parameter(norm.weight[kept]), nn.Parameter(norm.bias[kept])
    for name in ("running_mean", "running_var"):
        setattr(norm, name, norm.get_buffer(name)[kept])
