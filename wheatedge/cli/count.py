"""`wheatedge count`."""

from pathlib import Path
from typing import Annotated

import typer

from wheatedge import bundled
from wheatedge.cli.arguments import (
    MODEL_HELP,
    Device,
    MmPerPixel,
    Overwrite,
    Scale,
    Threshold,
    given,
)
from wheatedge.cli.progress import progress_bar
from wheatedge.errors import WheatedgeError

_FAILURES_SHOWN = 10


def count(
    context: typer.Context,
    photos: Annotated[list[Path], typer.Argument(help="Photos, videos, and folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    model: Annotated[Path, typer.Option(help=MODEL_HELP)] = Path(bundled.NAME),
    plots: Annotated[
        Path | None,
        typer.Option(help="A field book, or a mosaic's plot outlines: gives a table by plot."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also give the plots' means by this column."),
    ] = None,
    inset: Annotated[
        float, typer.Option(metavar="METRES", help="Leave out this border of each outline.")
    ] = 0,
    threshold: Threshold = None,
    mm_per_pixel: MmPerPixel = None,
    photo_area: Annotated[
        float | None, typer.Option(help="The square metres that one photo shows: gives density.")
    ] = None,
    scale: Scale = None,
    device: Device = "auto",
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Also write each photo or video with its boxes.")
    ] = False,
    labels: Annotated[
        str | None,
        typer.Option(metavar="coco|yolo", help="Also write a data set to correct and train on."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Count the heads in photos and videos. Repeat the command to resume an interrupted run."""
    from wheatedge.field.count import count as run
    from wheatedge.video.file import is_video

    with progress_bar("Counting") as progress:
        result = run(**given(context), progress=progress, say=print)
    if result.resumed:
        typer.echo(f"Resumed: {result.resumed:,} photos were already counted.")
    heads, counted = sum(result.counts.values()), len(result.counts)
    videos = sum(is_video(Path(name)) for name in result.counts)
    kinds = {"photo": counted - videos, "video": videos}
    sources = " and ".join(f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in kinds.items() if n)
    typer.echo(f"{heads:,} heads in {sources or '0 photos'}: see {out / 'report.html'}")
    if result.plots:
        with_count = sum(row["count"] is not None for row in result.plots)
        typer.echo(
            f"Counted {with_count:,} of {len(result.plots):,} plots: see {out / 'plots.csv'}"
        )
    for sentence in result.doubts():
        typer.echo(sentence)
    if result.failures:
        typer.echo("\n".join([*result.failures.values()][:_FAILURES_SHOWN]), err=True)
        raise WheatedgeError(
            f"{len(result.failures):,} of {len(result):,} photos could not "
            f"be counted; {out / 'counts.csv'} gives each reason, and repeating the "
            "command counts only those again."
        )
