"""The network as it is deployed: pixels in, boxes out, and faster by exact rewrites."""

import copy
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import MAX_QUERIES
from wheatedge.model.backbones.staged import StagedBackbone
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.folding import can_fold, fold_projections
from wheatedge.model.network import WHDETR

_Module = TypeVar("_Module", bound=nn.Module)


class Deployed(nn.Module):
    def __init__(self, network: WHDETR, queries: int) -> None:
        super().__init__()
        self.network, self.queries = network, queries

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """uint8 (batch, height, width, 3) to boxes_xyxy, scores and labels, one row a query."""
        # TensorRT takes uint8 only as the input of a cast.
        logits, boxes = self.network(images.float().permute(0, 3, 1, 2), self.queries).layers[-1]
        return to_xyxy(boxes), logits.amax(-1).sigmoid(), logits.argmax(-1).to(torch.int32)


def deployable(
    model: WHDETR, queries: int | None = None, decoder_layers: int | None = None
) -> Deployed:
    """A copy of `model` for inference, with fewer decoder layers or other queries if asked."""
    depth = model.architecture.decoder_layers
    if decoder_layers is not None and not 1 <= decoder_layers <= depth:
        raise WheatedgeError(f"This model can keep 1 to {depth} decoder layers.")
    if queries is not None and not 1 <= queries <= MAX_QUERIES:
        raise WheatedgeError(f"The number of queries must be from 1 to {MAX_QUERIES}.")
    network = copy.deepcopy(model).eval().requires_grad_(False)
    for part in network.children():
        # In a network that we do not know, a norm need not follow the layer declared before it.
        if part is not network.backbone or isinstance(part, StagedBackbone):
            _fuse_norms(part)
    network.decoder.layers = network.decoder.layers[:decoder_layers]
    if isinstance(network.backbone, StagedBackbone):
        network.backbone.fold_gain()
    if can_fold(network):
        fold_projections(network)
    return Deployed(network, queries or model.architecture.queries).eval()


def fused_copy(model: _Module) -> _Module:
    root = copy.deepcopy(model).eval().requires_grad_(False)
    _fuse_norms(root)
    return root


def _fuse_norms(root: nn.Module) -> None:
    """Fold each batch norm into the convolution declared just before it."""
    for parent in list(root.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                # timm's norm layers carry their activation.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))
