"""`wheatedge count`."""

from pathlib import Path
from typing import Annotated

import typer

from wheatedge import bundled
from wheatedge.cli.arguments import MODEL_HELP, Scale, Threshold

_FAILURES_SHOWN = 10


def count(
    photos: Annotated[list[Path], typer.Argument(help="Photos, and folders to search for them.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    model: Annotated[Path, typer.Option(help=MODEL_HELP)] = Path(bundled.NAME),
    threshold: Threshold = None,
    mm_per_pixel: Annotated[
        float | None,
        typer.Option(help="A pixel's size at the heads' height: gives density, hints at scale."),
    ] = None,
    plot_area: Annotated[
        float | None, typer.Option(help="The square metres in each photo: gives density.")
    ] = None,
    scale: Scale = None,
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Also write each photo with its boxes.")
    ] = False,
    labels: Annotated[
        str | None,
        typer.Option(metavar="coco|yolo", help="Also write a data set to correct and train on."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results in --out.")
    ] = False,
) -> None:
    """Count the heads in photos of any size. Repeat the command to resume an interrupted run."""
    from wheatedge.cli.progress import progress_bar
    from wheatedge.errors import WheatedgeError
    from wheatedge.field.count import count_photos
    from wheatedge.field.options import CountOptions
    from wheatedge.field.photos import find_photos
    from wheatedge.inference.detector import Detector

    options = CountOptions(mm_per_pixel, plot_area, annotate, labels)
    listed, left_out = find_photos(photos)
    with (
        Detector(model, threshold, scale, len(listed)) as detector,
        progress_bar("Counting") as progress,
    ):
        summary = count_photos(listed, detector, out, options, overwrite, progress)
    if summary.resumed:
        typer.echo(f"Resumed: {summary.resumed:,} photos were already counted.")
    if left_out:
        kinds = ", ".join(f"{number} {suffix}" for suffix, number in left_out.most_common())
        typer.echo(f"Left out files that are not JPEG, PNG, TIFF, WebP or BMP: {kinds}.")
    heads, counted = sum(summary.counts.values()), len(summary.counts)
    typer.echo(
        f"{heads:,} heads in {counted:,} photo{'s' * (counted != 1)}: see {out / 'report.html'}"
    )
    if summary.failures:
        typer.echo("\n".join([*summary.failures.values()][:_FAILURES_SHOWN]), err=True)
        raise WheatedgeError(
            f"{len(summary.failures):,} of {counted + len(summary.failures):,} photos could not "
            f"be counted; {out / 'counts.csv'} gives each reason, and repeating the "
            "command with --overwrite counts only those again."
        )
