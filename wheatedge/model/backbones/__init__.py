"""Backbones from timm. Each maps RGB pixels of 0 to 255 to C3, C4 and C5: strides 8, 16 and 32."""

import timm

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import Architecture
from wheatedge.model.backbones.features import FeatureBackbone
from wheatedge.model.backbones.staged import StagedBackbone
from wheatedge.model.backbones.vit import ViTBackbone

Backbone = StagedBackbone | FeatureBackbone | ViTBackbone


def make_backbone(architecture: Architecture) -> Backbone:
    """With random weights."""
    if not timm.is_model(architecture.backbone):
        raise WheatedgeError(f"timm has no backbone {architecture.backbone}.")
    if architecture.has_staged_backbone:
        return StagedBackbone(architecture)
    if architecture.has_vit_backbone:
        return ViTBackbone(architecture.backbone)
    return FeatureBackbone(architecture.backbone)
