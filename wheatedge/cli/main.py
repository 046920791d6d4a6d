"""The `wheatedge` command: its sub-commands, and how it reports a fault."""

import io
import sys
from collections.abc import Callable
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


def _add(group: typer.Typer, *commands: Callable[..., None], name: str | None = None) -> None:
    for command in commands:
        # Without this, the list of commands cuts each summary off at the end of its line.
        group.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)


_add(app, count.count, live.live)
_add(app, evaluate.evaluate, name="eval")
_add(app, evaluate.calibrate, train.train, study.study, inspect.inspect, preview.preview)
_add(app, download.download, export.export, export.build, export.deploy)
_add(app, demo.demo, doctor.doctor, cache.cache)
_add(bench, bench_count.count, bench_count.scale, bench_count.trust, bench_count.mosaic)
_add(bench, bench_video.video, latency.latency, latency.compare, bench_detectors.train)
_add(bench, bench_detectors.networks, bench_detectors.trade_off)
_add(bench, bench_loader.loader, bench_loader.loader_parts)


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
