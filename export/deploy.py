"""All that a device needs to do with a model: set its precision, build it and check it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wheatedge.export.build import build_engine
from wheatedge.export.export import export_model
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.engine_file import record_path
from wheatedge.export.runtime.gpu import find_tensorrt
from wheatedge.field.outputs import Outputs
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

    `reports` describe an earlier deployment in `out`, and go once its model is replaced.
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
    written = Outputs(out, [])
    for stale in (engine, record_path(engine), *reports):
        written.discard(stale.name)
    if target != "tensorrt":
        if engine.exists():
            say(f"{engine} may be yours, so it is left as it is. It is not made from this model.")
        return graph
    with written.claiming(engine.name), written.claiming(record_path(engine).name):
        record = build_engine(graph, engine, max_batch=max_batch, say=say)
    return engine if record.checked_on else graph


def _default_precision(model: Path, target: str) -> str:
    """A file whose precision was already lowered keeps it."""
    written = OnnxModel.load(model).info.precision if model.suffix.lower() == ".onnx" else "fp32"
    return "fp16" if written == "fp32" and target == "tensorrt" else written
