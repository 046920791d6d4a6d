"""`wheatedge export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    model: str,
    out: Annotated[Path, typer.Option()],
    size: int | None = None,
    queries: int | None = None,
    decoder_layers: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a model as ONNX."""
    from wheatedge.export.export import export_model
    from wheatedge.files import refuse_existing

    refuse_existing(out, overwrite)
    export_model(model, out, size, queries, decoder_layers)
