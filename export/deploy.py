"""All that a device needs to do with a model: set its precision, build it and check it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wheatedge.export.build import build_engine
from wheatedge.export.export import export_model
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.engine_file import record_path
from wheatedge.export.runtime.gpu import find_tensorrt
from wheatedge.files import refuse_existing


def deploy_model(
    model: str | Path,
    out: Path,
    *,
    precision: str | None = None,
    target: str = "tensorrt",
    max_batch: int = 1,
    overwrite: bool = False,
    reports: Sequence[Path] = (),
    say: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> Path:
    """Fill the folder `out`, and return the file in it to count with on this machine.

    `reports` describe an earlier deployment in `out`, and are deleted once its model is replaced.
    `options` go to `export_model`.
    """
    graph, engine = out / "model.onnx", out / "model.engine"
    refuse_existing(engine, overwrite)
    if target == "tensorrt":
        find_tensorrt()
    precision = precision or _default_precision(Path(model), target)
    export_model(
        model, graph, precision=precision, target=target, overwrite=overwrite, say=say, **options
    )
    # Left from an earlier deployment, they would pass for this model's if a later step failed.
    for stale in (engine, record_path(engine), *reports):
        stale.unlink(missing_ok=True)

    if (
        target == "tensorrt"
        and build_engine(graph, engine, max_batch=max_batch, say=say).checked_on
    ):
        return engine
    return graph


def _default_precision(model: Path, target: str) -> str:
    """A file whose precision was already lowered keeps it."""
    written = OnnxModel.load(model).info.precision if model.suffix.lower() == ".onnx" else "fp32"
    return "fp16" if written == "fp32" and target == "tensorrt" else written
