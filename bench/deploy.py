"""All that a device needs to do with a model: precision, build, check, timing and report."""

from collections.abc import Callable
from pathlib import Path

from wheatedge.bench.latency.report import report_paths, write_report
from wheatedge.bench.latency.sweep import bench_latency
from wheatedge.bench.latency.tables import as_text
from wheatedge.export.accuracy import MAX_AP50_LOSS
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
    size: int | None = None,
    precision: str | None = None,
    target: str = "tensorrt",
    calibrate: Path | None = None,
    max_loss: float = MAX_AP50_LOSS,
    max_batch: int = 1,
    overwrite: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> Path:
    """Fill the folder `out`, and return the file in it to count with on this machine."""
    graph, engine = out / "model.onnx", out / "model.engine"
    refuse_existing(engine, overwrite)
    report = report_paths(out, overwrite)
    if target == "tensorrt":
        find_tensorrt()
    export_model(
        model,
        graph,
        size=size,
        precision=precision or _default_precision(Path(model), target),
        target=target,
        calibrate=calibrate,
        max_loss=max_loss,
        overwrite=overwrite,
        say=say,
    )
    # Left from an earlier deployment, they would pass for this model's if a later step failed.
    for stale in (engine, record_path(engine), *report):
        stale.unlink(missing_ok=True)

    ready = graph
    if target == "tensorrt":
        if build_engine(graph, engine, max_batch=max_batch, say=say).checked_on:
            ready = engine
        else:
            say("The engine was not timed. The figures below are the ONNX file's, on the CPU.")
    results = bench_latency([ready])
    write_report(results, report)
    say(as_text(results))
    say(f"The report is {report[1]}. Count photos with --model {ready}")
    return ready


def _default_precision(model: Path, target: str) -> str:
    """A file whose precision was already lowered keeps it."""
    written = OnnxModel.load(model).info.precision if model.suffix.lower() == ".onnx" else "fp32"
    return "fp16" if written == "fp32" and target == "tensorrt" else written
