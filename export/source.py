"""Whatever names a model, as an FP32 graph. Only this reaches for torch, and only if it must."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wheatedge.bundled import locate
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.open import open_runtime, require_file
from wheatedge.model.architecture import PRESETS

PRESET_SIZE = 512


class Source(NamedTuple):
    model: OnnxModel
    open_original: Callable[[], Runtime]
    """Opens the model as it was given, before any change of size, queries or depth."""
    is_shallower: bool = False


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Importing torch and tracing make millions of lasting objects, which Python would rescan."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collection_paused()
def load_source(
    name: str | Path,
    size: int | None = None,
    queries: int | None = None,
    decoder_layers: int | None = None,
) -> Source:
    """`name` is a `.safetensors` or `.onnx` file, or a preset, which gets random weights."""
    is_reshaped = (size, queries, decoder_layers) != (None, None, None)
    path = locate(name, ".safetensors" if is_reshaped else ".onnx")
    is_preset = str(name) in PRESETS
    if not is_preset and not path.suffix and not path.exists():
        raise WheatedgeError(f"{name} is neither a model file nor one of {', '.join(PRESETS)}.")
    if not is_preset:
        require_file(path, ".safetensors", ".onnx")
    if path.suffix.lower() == ".onnx":
        model = OnnxModel.load(path)
        if size not in (None, model.info.input_size) or (queries, decoder_layers) != (None, None):
            raise WheatedgeError(
                f"The size, queries and decoder layers of {path} are fixed: start from the "
                ".safetensors file to change them."
            )
        model.verify(path)  # Saving records a new probe, which would hide any damage.
        return Source(model, model.open)

    with explain_missing_extra():
        from wheatedge.export.trace import trace
        from wheatedge.model.file import load_model, untrained_model

    if is_preset:
        network, info = untrained_model(str(name), PRESET_SIZE if size is None else size)
    else:
        network, info = load_model(path)
    model = trace(network, info, size, queries, decoder_layers)
    is_shallower = decoder_layers not in (None, network.architecture.decoder_layers)
    return Source(model, model.open if is_preset else partial(open_runtime, path), is_shallower)
