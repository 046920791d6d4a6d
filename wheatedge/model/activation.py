"""Where in an image a network finds the evidence for its detections."""

import torch
from torch import Tensor, nn

from wheatedge.model.build import Network
from wheatedge.model.network import WHDETR
from wheatedge.model.selection import P3_STRIDE


def heat_map(network: Network, image: Tensor, threshold: float) -> Tensor:
    """(height / 8, width / 8), from 0 to 1, for uint8 (height, width, 3) and eval mode.

    It is LayerCAM on the backbone's last map of stride 8, which all of these detectors have:
    activations, weighted by how much they raise the scores that pass the threshold.
    """
    cells, watched = image.shape[0] // P3_STRIDE, []

    def watch(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if inputs[0].shape[2] == cells > output.shape[2]:
            watched.append(inputs[0])

    pixels = image.permute(2, 0, 1)[None].float().requires_grad_()
    if isinstance(network, WHDETR):
        hooks = [network.backbone.register_forward_hook(lambda _, __, out: watched.append(out[0]))]
        scores = network(pixels).layers[-1].logits.amax(-1).sigmoid()
    else:
        convs = [layer for layer in network.backbone.modules() if isinstance(layer, nn.Conv2d)]
        hooks = [conv.register_forward_hook(watch) for conv in convs]
        scores = network.detect(pixels)[1]
    for hook in hooks:
        hook.remove()
    # In log-odds, since a sure head's score hardly moves any more.
    evidence = scores[scores >= threshold].logit(eps=1e-6).sum()
    (gradient,) = torch.autograd.grad(evidence, watched[0])
    heat = (gradient.relu() * watched[0].detach()).sum(1)[0].relu()
    return heat / heat.max().clamp(min=1e-12)
