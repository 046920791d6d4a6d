"""The weights that a run starts from."""

from dataclasses import replace
from pathlib import Path

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import PRESETS
from wheatedge.model.file import load_model
from wheatedge.model.network import WHDETR
from wheatedge.training.settings import X


def starting_model(source: str, class_names: tuple[str, ...], pretrained: bool) -> WHDETR:
    """A preset's network, or a model file's with new class scores if the classes differ."""
    if source in PRESETS:
        return WHDETR(replace(PRESETS[source], **X("arch", {})), len(class_names), pretrained)
    if Path(source).suffix.lower() != ".safetensors":
        raise WheatedgeError(
            f"--model must be a .safetensors file or one of {', '.join(PRESETS)}, not {source!r}."
        )
    tuned, info = load_model(Path(source))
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
    return model
