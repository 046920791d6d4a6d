"""`wheatedge bench latency` and `bench compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wheatedge.cli.arguments import AsJson, Device, Overwrite
from wheatedge.cli.export import Target
from wheatedge.errors import WheatedgeError

Out = Annotated[
    Path | None,
    typer.Option(help="Write JSON and an HTML page: a name ending in either, or a folder."),
]


def latency(
    models: Annotated[
        list[str],
        typer.Argument(help="Model files or presets. ONNX files and engines may be anyone's."),
    ],
    sizes: Annotated[str, typer.Option(metavar="320,512", help="Sizes to export at.")] = "",
    batches: Annotated[str, typer.Option(metavar="1,4", help="Batch sizes.")] = "1",
    precisions: Annotated[str, typer.Option(metavar="fp32,int8", help="To convert to.")] = "",
    target: Target = "cpu",
    device: Device = "auto",
    seconds: Annotated[float, typer.Option(help="How long each loop runs.")] = 3,
    sustained: Annotated[
        float | None, typer.Option(metavar="MINUTES", help="Run this long, to show throttling.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="[default: all]")] = None,
    photo: Annotated[
        str | None, typer.Option(metavar="FILE", help="Time this photo, not a drawn one.")
    ] = None,
    out: Out = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Time models on this machine: the network alone, frame to boxes, and photo to boxes."""
    from wheatedge.bench.latency.case import Timing
    from wheatedge.bench.latency.report import report_paths
    from wheatedge.bench.latency.sweep import Sweep, bench_latency

    paths = report_paths(out, overwrite) if out else None
    sweep = Sweep(_numbers(sizes), _numbers(batches) or [1], _words(precisions), target)
    timing = Timing(seconds, sustained, threads, photo, device)
    results = bench_latency(models, sweep, timing, lambda text: typer.echo(text, err=True))
    _report(results, paths, as_json)


def compare(
    results: Annotated[list[Path], typer.Argument(help="JSON files from `bench latency`.")],
    out: Out = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Set saved latency results side by side."""
    from wheatedge.bench.latency.report import read_results, report_paths

    paths = report_paths(out, overwrite) if out else None
    _report([result for path in results for result in read_results(path)], paths, as_json)


def _report(results: list[dict[str, Any]], paths: list[Path] | None, as_json: bool) -> None:
    from wheatedge.bench.latency import report, tables

    typer.echo(report.as_json(results) if as_json else tables.as_text(results))
    if paths:
        report.write_report(results, paths)
        typer.echo(f"Wrote {paths[0]} and {paths[1]}.", err=True)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _numbers(text: str) -> list[int]:
    try:
        return [int(word) for word in _words(text)]
    except ValueError as error:
        raise WheatedgeError(f"{text} is not a list of whole numbers, such as 1,4.") from error
