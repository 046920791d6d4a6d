"""The network that a run starts from, and its weights."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from wheatedge import bundled
from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Dataset, spread
from wheatedge.errors import WheatedgeError
from wheatedge.loader.loader import Loader
from wheatedge.model.architecture import BASELINES, PRESETS
from wheatedge.model.baselines.base import Baseline
from wheatedge.model.build import Network, build
from wheatedge.model.file import load_network
from wheatedge.model_info import ModelInfo

_EXAMPLES, _EXAMPLE_SIDE = 16, 384


def describe_start(model: str, changes: dict[str, Any]) -> dict[str, Any] | None:
    """What to `build` for a named model with these changes to its network; None for a file."""
    if model in PRESETS:
        return asdict(PRESETS[model].changed(**changes))
    if model not in (*BASELINES, bundled.NAME) and Path(model).suffix.lower() != ".safetensors":
        names = ", ".join([*PRESETS, *BASELINES, bundled.NAME])
        raise WheatedgeError(f"--model must be {names} or a .safetensors, not {model!r}.")
    if changes:
        raise WheatedgeError(f"Only a wh-detr preset's network can be changed, not {model}.")
    return {"baseline": model} if model in BASELINES else None


def choose_weights(model: str, weights: str | None, pretrained: bool) -> str:
    """coco, imagenet, random, or file for a model that is being fine-tuned."""
    if model not in (*PRESETS, *BASELINES):
        if weights:
            raise WheatedgeError(f"{model} brings its own weights: leave --weights out.")
        return "file"
    choices = ["coco"] * (model in BASELINES) + ["imagenet", "random"]
    if weights is not None and weights not in choices:
        raise WheatedgeError(f"{model} starts from {' or '.join(choices)} weights, not {weights}.")
    return weights or (choices[0] if pretrained else "random")


def tuned_model(source: str, class_names: tuple[str, ...]) -> Network:
    """A file's network. Classes that are new to it start afresh."""
    tuned, info = load_network(source)
    model = build(info.architecture, len(class_names))
    if isinstance(model, Baseline):
        weights = tuned.get_submodule("network").state_dict()
        if len(class_names) > 1 and class_names != info.class_names:
            # Its class layers are those whose shape follows the number of classes.
            wider = build(info.architecture, len(info.class_names) + 1)
            shapes = wider.get_submodule("network").state_dict()
            weights = {name: w for name, w in weights.items() if w.shape == shapes[name].shape}
        model.take_weights(weights)
        return model
    weights, fresh = tuned.state_dict(), model.state_dict()
    # Tools name the one class in many ways, and it is still the same class.
    rows = {name: row for row, name in enumerate(info.class_names)}
    if len(class_names) == len(rows) == 1:
        rows = {class_names[0]: 0}
    for name in model.class_weights():
        for row, class_name in enumerate(class_names):
            if class_name in rows:
                fresh[name][row] = weights[name][rows[class_name]]
        weights[name] = fresh[name]
    model.load_state_dict(weights)
    return model


def load_weights(model: Network, weights: str, training: Dataset, info: ModelInfo) -> None:
    if isinstance(model, Baseline):
        model.frozen_norms = weights != "random"
        if weights == "coco":
            model.load_coco()
        elif weights == "imagenet":
            model.load_imagenet()
    elif weights == "imagenet":
        model.backbone.load_pretrained(_example_crops(training, info))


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
