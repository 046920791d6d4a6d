"""The `wheatedge` command: its sub-commands, and how it reports a fault."""

import io
import sys
from typing import Annotated

import typer

from wheatedge import __version__
from wheatedge.cli import (
    bench_count,
    bench_detectors,
    bench_loader,
    bench_video,
    cache,
    count,
    demo,
    doctor,
    download,
    evaluate,
    export,
    inspect,
    latency,
    live,
    preview,
    study,
    train,
)
from wheatedge.errors import WheatedgeError, explain_missing_extra

app = typer.Typer(
    help="Wheat-head detection from labelled photos to a field device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
bench = typer.Typer(help="Time wheatedge, and race it against peers.", no_args_is_help=True)
app.add_typer(bench, name="bench")
app.command()(demo.demo)
app.command()(inspect.inspect)
app.command()(download.download)
app.command()(preview.preview)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.calibrate)
app.command()(study.study)
app.command()(count.count)
app.command()(live.live)
app.command()(export.export)
app.command()(export.build)
app.command()(export.deploy)
app.command()(doctor.doctor)
app.command()(cache.cache)
bench.command()(bench_loader.loader)
bench.command()(bench_loader.loader_parts)
bench.command()(bench_detectors.train)
bench.command()(bench_detectors.networks)
bench.command()(bench_detectors.trade_off)
bench.command()(latency.latency)
bench.command()(latency.compare)
bench.command()(bench_count.count)
bench.command()(bench_count.mosaic)
bench.command()(bench_count.scale)
bench.command()(bench_video.video)
bench.command()(bench_count.trust)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"wheatedge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names may not fit a pipe's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explain_missing_extra():
            app()
    except (WheatedgeError, OSError) as error:
        sys.exit(f"Error: {error}")
