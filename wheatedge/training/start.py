"""The weights that a run starts from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from wheatedge import bundled
from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.loader.loader import Loader
from wheatedge.model.architecture import PRESETS
from wheatedge.model.file import load_model
from wheatedge.model.network import WHDETR
from wheatedge.model_info import ModelInfo

_EXAMPLES, _EXAMPLE_SIDE = 16, 384


def starting_model(source: str, class_names: tuple[str, ...]) -> tuple[WHDETR, ModelInfo | None]:
    """A preset's network, or a file's with its description. Classes new to it start afresh."""
    if source in PRESETS:
        return WHDETR(PRESETS[source], len(class_names)), None
    if source != bundled.NAME and Path(source).suffix.lower() != ".safetensors":
        raise WheatedgeError(
            f"--model must be {', '.join(PRESETS)}, bundled or a .safetensors, not {source!r}."
        )
    tuned, info = load_model(source)
    model = WHDETR(tuned.architecture, len(class_names))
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
    return model, info


def example_crops(training: Dataset, info: ModelInfo) -> Tensor:
    """A few training images, spread over the set, at the scale at which the network sees them."""
    chosen = np.linspace(0, len(training) - 1, _EXAMPLES).round().astype(int)
    examples = replace(training, samples=tuple(training.samples[index] for index in chosen))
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
