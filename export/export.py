"""Write a model as ONNX."""

from pathlib import Path

from wheatedge.export.trace import trace
from wheatedge.model.architecture import PRESETS
from wheatedge.model.file import load_model, untrained_model


def export_model(
    model: str,
    out: Path,
    size: int | None = None,
    queries: int | None = None,
    decoder_layers: int | None = None,
) -> None:
    source = untrained_model(model, size or 512) if model in PRESETS else load_model(Path(model))
    trace(*source, size, queries, decoder_layers).save(out)
