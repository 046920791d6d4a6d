"""`wheatedge export`, `build` and `deploy`."""

from pathlib import Path
from typing import Annotated

import typer

from wheatedge.cli.arguments import Overwrite, given

Source = Annotated[
    str,
    typer.Argument(help="A model file, a run folder, bundled, or a preset for random weights."),
]
Size = Annotated[
    int | None,
    typer.Option(
        help="The input's side, a multiple of 32. [default: the model's; 512 for a preset]"
    ),
]
Target = Annotated[str, typer.Option(metavar="cpu|tensorrt", help="Where the model will run.")]
Calibrate = Annotated[
    Path | None,
    typer.Option(
        metavar="DATA",
        help="Photos to calibrate INT8 on, and to keep the counts as they were. With labels, they "
        "also measure the loss of accuracy.",
    ),
]
MaxLoss = Annotated[
    float, typer.Option(help="Refuse to lose more average precision (AP50) than this.")
]
MaxBatch = Annotated[int, typer.Option(help="The most images that the engine takes at once.")]
_PRECISIONS = "fp32|fp16|int8"


def export(
    context: typer.Context,
    model: Source,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    size: Size = None,
    queries: Annotated[int | None, typer.Option(help="The most heads found in one pass.")] = None,
    decoder_layers: Annotated[int | None, typer.Option(help="Keep only this many.")] = None,
    precision: Annotated[str, typer.Option(metavar=_PRECISIONS)] = "fp32",
    target: Target = "cpu",
    calibrate: Calibrate = None,
    max_loss: MaxLoss = 0.01,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, checked against the original, in FP32, FP16 or INT8."""
    from wheatedge.export.export import export_model

    export_model(out=out, **given(context, "out"), say=typer.echo)


def build(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="An .onnx file from `wheatedge export`.")],
    out: Annotated[Path, typer.Option(help="The .engine file to write.")],
    max_batch: MaxBatch = 1,
    tuned_batch: Annotated[
        int | None, typer.Option(help="The batch to be fastest at. [default: --max-batch]")
    ] = None,
    workspace_mib: Annotated[int, typer.Option(min=1, help="TensorRT's scratch memory.")] = 2048,
    overwrite: Overwrite = False,
) -> None:
    """Build a TensorRT engine for this machine, and check it on the model's probe image."""
    from wheatedge.export.build import build_engine

    build_engine(model, out, **given(context, "model", "out"), say=typer.echo)


def deploy(
    context: typer.Context,
    model: Source,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. [default: MODEL-deployed]")
    ] = None,
    size: Size = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar=_PRECISIONS, help="[default: fp16 for tensorrt, fp32 for cpu]"),
    ] = None,
    target: Target = "tensorrt",
    calibrate: Calibrate = None,
    max_loss: MaxLoss = 0.01,
    max_batch: MaxBatch = 1,
    overwrite: Overwrite = False,
) -> None:
    """On the device: set the precision, build, check, time, and write a report."""
    from wheatedge.bench.latency.case import Timing
    from wheatedge.bench.latency.report import report_paths, write_report
    from wheatedge.bench.latency.sweep import bench_latency
    from wheatedge.bench.latency.tables import as_text
    from wheatedge.export.deploy import deploy_model
    from wheatedge.field.outputs import Outputs

    out = out or Path(f"{Path(model).stem}-deployed")
    reports = report_paths(out / "latency.json", overwrite)
    ready = deploy_model(out=out, **given(context, "out"), reports=reports, say=typer.echo)
    is_engine = ready.suffix == ".engine"
    if target == "tensorrt" and not is_engine:
        typer.echo("The engine was not timed. The figures below are the ONNX file's, on the CPU.")
    results = bench_latency([ready], timing=Timing(device="cuda" if is_engine else "cpu"))
    written = Outputs(out, [])
    with written.claiming(reports[0].name), written.claiming(reports[1].name):
        write_report(results, reports)
    typer.echo(as_text(results))
    typer.echo(f"The report is {reports[1]}. Count photos with --model {ready}")
