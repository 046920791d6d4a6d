"""`wheatedge download`: fetch a public data set."""

from pathlib import Path
from typing import Annotated

import typer

from wheatedge.errors import WheatedgeError


def download(
    name: Annotated[str, typer.Argument(help="The data set: gwhd2021 (10.2 GB).")],
    out: Annotated[
        Path | None, typer.Option(help="A new or empty folder; by default, NAME.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A mirror of the archive.")] = None,
    md5: Annotated[
        str | None, typer.Option(help="The mirror's checksum, if its archive differs.")
    ] = None,
) -> None:
    """Download, check and unpack a public data set. Run it again to resume."""
    from rich import progress
    from rich.console import Console

    from wheatedge.data import download as fetching

    if name not in fetching.ARCHIVES:
        raise WheatedgeError(f"There is no data set {name}; choose {', '.join(fetching.ARCHIVES)}.")
    known, out = fetching.ARCHIVES[name], out or Path(name)
    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
    )
    bar_of_stage: dict[str, progress.TaskID] = {}

    def report(stage: str, done: int, total: int | None) -> None:
        if stage not in bar_of_stage:
            bar_of_stage[stage] = bars.add_task(stage, completed=done)
        bars.update(bar_of_stage[stage], completed=done, total=total)

    with bars:
        fetching.download(fetching.Archive(url or known.url, md5 or known.md5), out, report)
    print(f"The data is in {out}.\n{known.credit}")
