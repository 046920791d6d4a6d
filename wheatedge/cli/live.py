"""`wheatedge live`."""

import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from wheatedge import bundled
from wheatedge.cli.arguments import MODEL_HELP, Device, MmPerPixel, Scale, Threshold
from wheatedge.errors import WheatedgeError
from wheatedge.tables import Row

_STATUS = {
    "count": "{:,} heads",
    "heads_per_m2": "{:.0f}/m²",
    "fps": "{:.0f} frames/s",
    "latency_ms": "{} ms to count",
    "watts": "{:.1f} W",
    "check": "check: {}",
}


def live(
    # A list, since the parser would quote a surplus word, which may be part of a password.
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE",
            envvar="WHEATEDGE_SOURCE",
            help="A camera's number such as 0, an rtsp:// address, or csi:0 on a Jetson.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results, with one inside a run.")],
    model: Annotated[Path, typer.Option(help=MODEL_HELP)] = Path(bundled.NAME),
    threshold: Threshold = None,
    mm_per_pixel: MmPerPixel = None,
    scale: Scale = None,
    device: Device = "auto",
) -> None:
    """Count each head once from a moving camera, until Ctrl-C."""
    from wheatedge.field.live import count_live
    from wheatedge.field.options import CountOptions
    from wheatedge.inference.detector import Detector

    if source[1:]:
        raise WheatedgeError("Give one source. In an address, write a space as %20.")
    options, stop = CountOptions(mm_per_pixel), threading.Event()
    with Detector(model, threshold, scale, device=device) as detector:
        typer.echo(detector.describe())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        summary = count_live(source[0], out, detector, options, stop, _show)
    typer.echo("\n" * sys.stdout.isatty() + summary)


def _show(row: Row) -> None:
    line = ", ".join(text.format(row[key]) for key, text in _STATUS.items() if row[key] is not None)
    print(f"\r{line}\x1b[K" if sys.stdout.isatty() else f"{line}\n", end="", flush=True)
