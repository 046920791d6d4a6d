"""`wheatedge bench video`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from wheatedge.cli.arguments import AsJson, Data, Model
from wheatedge.tables import format_table


def video(
    model: Model,
    data: Data,
    peer_weights: Annotated[
        Path | None, typer.Option(help="YOLO26n or YOLO11n, trained on the same data.")
    ] = None,
    tracker: Annotated[str, typer.Option(help="The peer's tracker.")] = "botsort.yaml",
    stride: Annotated[int, typer.Option(min=1, help="The peer takes one frame in so many.")] = 1,
    passes: Annotated[int, typer.Option(min=1, max=100, help="How many passes to film.")] = 6,
    as_json: AsJson = False,
) -> None:
    """Count simulated passes over the test images, beside Ultralytics' tracker."""
    from wheatedge.bench.video.race import race
    from wheatedge.data.load import load_dataset
    from wheatedge.system.machine import describe_machine, name_machine

    with redirect_stdout(sys.stderr):  # The peer chatters.
        entries, on_gpu = race(model, load_dataset(data), passes, peer_weights, tracker, stride)
    machine, (labels, still, *_) = describe_machine(), entries
    if as_json:
        typer.echo(json.dumps({"results": [*map(asdict, entries)], "machine": machine}, indent=2))
        return
    titles = ["", "heads", "from labels", "from still", "frames/s", "network passes a frame"]
    rows = [
        [
            entry.name,
            f"{sum(entry.counts):,}",
            f"{entry.error(labels):.1%}",
            f"{entry.error(still):.1%}",
        ]
        + [
            f"{rate:.3g}" if rate else ""
            for rate in (entry.frames_per_second, entry.network_passes_per_frame)
        ]
        for entry in entries
    ]
    typer.echo(f"{passes} simulated passes on {name_machine(machine, on_gpu)}")
    typer.echo(format_table(titles, rows))
    if not peer_weights:
        typer.echo("The tracker was not raced: give it a YOLO's weights with --peer-weights.")
