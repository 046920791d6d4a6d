"""A network with random weights, from the description that a model file keeps of it."""

from typing import Any

from wheatedge.model.architecture import Architecture
from wheatedge.model.baselines.base import Baseline
from wheatedge.model.network import WHDETR

Network = WHDETR | Baseline


def build(description: dict[str, Any], classes: int) -> Network:
    """`description` is an `Architecture`'s fields, or `{"baseline": name}`."""
    if "baseline" not in description:
        return WHDETR(Architecture(**description), classes)
    if description["baseline"] in ("faster-rcnn", "fcos"):
        from wheatedge.model.baselines.from_torchvision import FCOS, FasterRCNN

        return (FCOS if description["baseline"] == "fcos" else FasterRCNN)(classes)
    from wheatedge.model.baselines.from_transformers import DETR, RTDETR

    return (DETR if description["baseline"] == "detr" else RTDETR)(classes)
