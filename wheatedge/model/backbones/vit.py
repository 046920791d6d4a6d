"""A plain vision transformer, such as DINOv2, as a pyramid of feature maps.

It attends within windows of one size, so that what it learns on crops holds for a tile of any
size, and its time grows only with the tile's area.
"""

from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from wheatedge.errors import WheatedgeError
from wheatedge.model.backbones.features import FeatureBackbone, Normalise
from wheatedge.model.pretrained import pretrained

_PATCH, _WINDOW = 16, 12
"""Pixels to a token's side, and tokens to a window's. timm resamples weights of other sizes."""
_SHAPE: dict[str, Any] = {
    "patch_size": _PATCH,
    "img_size": _PATCH * _WINDOW,
    "num_classes": 0,
    "global_pool": "",
}
_DETAIL = "mobilenetv4_conv_small.e2400_r224_in1k"
"""Its first layers supply the edges that a patch is too coarse to place."""


class ViTBackbone(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.transformer = _plain_vit(name)
        self.normalise = Normalise(self.transformer)
        self.detail = FeatureBackbone(_DETAIL, strides=(8,))
        del self.detail.network.blocks[2:]  # timm would run the later stages for nothing.
        width = 2 * self.transformer.embed_dim
        self.channels = [width // 4 + self.detail.channels[0], width, width]

    def load_pretrained(self, examples: Tensor) -> None:
        self.transformer.load_state_dict(pretrained(self._name, **_SHAPE).state_dict())
        self.detail.load_pretrained(examples)

    def freeze_first_third(self) -> None:
        """Those blocks suit any photo already, and training need not go back through them."""
        vit = self.transformer
        vit.requires_grad_(False)
        for part in (vit.blocks[len(vit.blocks) // 3 :], vit.norm):
            part.requires_grad_(True)

    def forward(self, images: Tensor) -> list[Tensor]:
        (height, width), side = images.shape[2:], _PATCH * _WINDOW
        padded = functional.pad(self.normalise(images), (0, -width % side, 0, -height % side))
        c4 = self._encode(padded)[:, : height // _PATCH, : width // _PATCH].permute(0, 3, 1, 2)
        c3 = torch.cat([functional.pixel_shuffle(c4, 2), *self.detail(images)], 1)
        return [c3, c4, functional.avg_pool2d(c4, 2)]

    def _encode(self, pixels: Tensor) -> Tensor:
        """(batch, rows, columns, channels): the tokens two thirds of the way up, and at the top."""
        vit = self.transformer
        grid = vit.patch_embed.proj(pixels).permute(0, 2, 3, 1)
        rows, columns = grid.shape[1:3]
        tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed.norm(_to_windows(grid))))
        prefix, grid = _to_grid(tokens, rows, columns)
        kept = []
        for index, block in enumerate(vit.blocks, 1):
            block.attn.fused_attn = pixels.is_cuda  # On a CPU, two plain products are far faster.
            # Every other block's windows straddle the seams, so that a head on one is seen whole.
            shift = 0 if index % 2 else _WINDOW // 2
            tokens = torch.cat([prefix, _to_windows(_rolled(grid, shift))], 1)
            prefix, grid = _to_grid(block(tokens), rows, columns)
            grid = _rolled(grid, -shift)
            if index in (2 * len(vit.blocks) // 3, len(vit.blocks)):
                kept.append(vit.norm(grid))
        return torch.cat(kept, -1)


def _plain_vit(name: str) -> Any:
    try:
        vit = timm.create_model(name, **_SHAPE)
    except (TypeError, AssertionError, RuntimeError):
        vit = None
    if type(vit) is not VisionTransformer or hasattr(vit.patch_embed, "backbone"):
        raise WheatedgeError(f"{name} is not a plain ViT with learnt positions, as DINOv2 is.")
    return vit


def _rolled(grid: Tensor, shift: int) -> Tensor:
    return grid.roll((shift, shift), (1, 2)) if shift else grid


def _to_windows(grid: Tensor) -> Tensor:
    """(batch, rows, columns, channels) to (windows, tokens, channels)."""
    _, _, columns, channels = grid.shape
    strips = grid.reshape(-1, _WINDOW, columns // _WINDOW, _WINDOW * channels)
    return strips.transpose(1, 2).reshape(-1, _WINDOW**2, channels)


def _to_grid(tokens: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """Each window's class and register tokens, and the inverse of `_to_windows` for the rest."""
    prefix, patches = tokens.split([tokens.shape[1] - _WINDOW**2, _WINDOW**2], 1)
    channels = tokens.shape[2]
    strips = patches.reshape(-1, columns // _WINDOW, _WINDOW, _WINDOW * channels)
    return prefix, strips.transpose(1, 2).reshape(-1, rows, columns, channels)
