"""The network that a run starts from, and its weights."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wheatedge import bundled
from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Dataset, spread
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.evaluation.classes import match_classes
from wheatedge.files import checksum
from wheatedge.loader.loader import Loader
from wheatedge.model.architecture import BASELINES, PRESETS, Architecture
from wheatedge.model.baselines.base import Baseline
from wheatedge.model.build import Network, build
from wheatedge.model.file import load_network, read_info
from wheatedge.model_info import ModelInfo

_EXAMPLES, _EXAMPLE_SIDE = 16, 384


class TunedModel(NamedTuple):
    """What a run needs to know of the file that it fine-tunes, even once that file is gone."""

    input_size: int
    object_size: float
    class_names: list[str]
    checksum: str

    @classmethod
    def read(cls, name: str) -> TunedModel:
        info, path = read_info(name), bundled.locate(name, ".safetensors")
        return cls(info.input_size, info.object_size, list(info.class_names), checksum(path))


@dataclass(frozen=True)
class Start:
    name: str
    """A preset, a baseline, or the file or run folder that is fine-tuned."""
    weights: str
    """coco, imagenet, random, or file for a model that is fine-tuned."""
    architecture: dict[str, Any]
    tuned: TunedModel | None = None

    @classmethod
    def named(cls, name: str) -> Start:
        """What this name means today, with its usual weights."""
        if name in PRESETS:
            return cls(name, "imagenet", asdict(PRESETS[name]))
        if name in BASELINES:
            return cls(name, "coco", {"baseline": name})
        if bundled.locate(name, ".safetensors").suffix.lower() != ".safetensors":
            names = ", ".join([*PRESETS, *BASELINES, bundled.NAME])
            raise WheatedgeError(
                f"--model must be {names}, a .safetensors or a run folder, not {name!r}."
            )
        return cls(name, "file", read_info(name).architecture, TunedModel.read(name))

    def changed(self, network: dict[str, Any], weights: str | None, pretrained: bool) -> Start:
        """With the user's changes to the preset, and choice of weights."""
        if network and self.name not in PRESETS:
            raise WheatedgeError(
                f"Only a wh-detr preset's network can be changed, not {self.name}."
            )
        if self.tuned:
            if weights:
                raise WheatedgeError(f"{self.name} brings its own weights: leave --weights out.")
            return self
        choices = ["coco"] * (self.name in BASELINES) + ["imagenet", "random"]
        if weights not in (None, *choices):
            raise WheatedgeError(
                f"{self.name} starts from {' or '.join(choices)} weights, not {weights}."
            )
        start = replace(self, weights=weights or (self.weights if pretrained else "random"))
        if self.name in BASELINES:
            return start
        architecture = Architecture(**self.architecture).changed(**network)
        return replace(start, architecture=asdict(architecture))

    def knows(self, class_names: tuple[str, ...]) -> bool:
        """Whether it is a model that already finds all of these classes."""
        return bool(self.tuned and None not in match_classes(class_names, self.tuned.class_names))

    def network(self, info: ModelInfo, training: Dataset, resumed: bool = False) -> Network:
        """The network for `info`'s classes. A resumed run takes its weights from its checkpoint."""
        with explain_missing_extra():
            model = build(self.architecture, len(info.class_names))
        if resumed or self.weights == "random":
            return model
        if self.tuned:
            load_tuned(model, self.name, info.class_names)
        elif not isinstance(model, Baseline):
            model.backbone.load_pretrained(_example_crops(training, info))
        elif self.weights == "coco":
            model.load_coco()
        else:
            model.load_imagenet()
        return model


def load_tuned(model: Network, source: str, class_names: tuple[str, ...]) -> None:
    """Give `model` a file's weights. A new class starts as the mean of the file's classes."""
    tuned, info = load_network(source)
    if isinstance(model, Baseline):
        weights = tuned.get_submodule("network").state_dict()
        if len(class_names) > 1 and class_names != info.class_names:
            # Its class layers are those whose shape follows the number of classes.
            wider = build(info.architecture, len(info.class_names) + 1)
            shapes = wider.get_submodule("network").state_dict()
            weights = {name: w for name, w in weights.items() if w.shape == shapes[name].shape}
        model.take_weights(weights)
        return
    weights, labels = tuned.state_dict(), match_classes(class_names, info.class_names)
    for name in model.class_weights():
        rows = weights[name]
        weights[name] = torch.stack([rows.mean(0) if at is None else rows[at] for at in labels])
    model.load_state_dict(weights)


def _example_crops(training: Dataset, info: ModelInfo) -> Tensor:
    """A few training images, spread over the set, at the scale at which the network sees them."""
    examples = replace(training, samples=tuple(spread(training.samples, _EXAMPLES)))
    loader = Loader(
        examples,
        split=None,
        size=min(_EXAMPLE_SIDE, info.input_size),
        scale=info.source_scale,
        batch_size=_EXAMPLES,
        recipe=Recipe(p_quarter_turn=1, p_colour=1),
        device="cpu",
        cache="stream",
    )
    return next(iter(loader)).images
