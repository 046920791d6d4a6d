"""`wheatedge eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from wheatedge.cli.arguments import AsJson, Data, Device, Model, Scale, Threshold
from wheatedge.cli.progress import note, progress_bar
from wheatedge.tables import explained, format_table

_COLUMNS = {
    "domain": ("domain", ""),
    "images": ("images", "d"),
    "ap50": ("AP50", ".3f"),
    "ap": ("AP", ".3f"),
    "ada": ("ADA", ".3f"),
    "precision": ("precision", ".3f"),
    "recall": ("recall", ".3f"),
    "count_mae": ("MAE", ".2f"),
    "count_bias": ("bias", "+.2f"),
    "count_rmse": ("RMSE", ".2f"),
    "count_relative_rmse": ("rRMSE", ".1%"),
    "count_r2": ("R²", ".3f"),
}


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[
        str | None,
        typer.Option(help="train, val, test or all. [default: test if there is one, else val]"),
    ] = None,
    threshold: Threshold = None,
    scale: Scale = None,
    device: Device = "auto",
    plot: Annotated[
        Path | None, typer.Option(help="Plot true against counted heads in a PNG, SVG or PDF file.")
    ] = None,
    confusion: Annotated[
        Path | None, typer.Option(help="Plot the confusion matrix in a PNG, SVG or PDF file.")
    ] = None,
    heat_maps: Annotated[
        Path | None,
        typer.Option(help="Draw activation heat maps in a PNG or JPEG file."),
    ] = None,
    as_json: AsJson = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the pictures.")] = False,
) -> None:
    """Score a model's boxes and counts against labels, overall and by domain."""
    from wheatedge.evaluation.evaluate import evaluate as run

    with progress_bar("Scoring") as progress:
        result = run(
            model,
            data,
            split,
            threshold=threshold,
            scale=scale,
            device=device,
            plot=plot,
            confusion=confusion,
            heat_maps=heat_maps,
            overwrite=overwrite,
            progress=progress,
            say=note,
        )
    split = split or result.dataset.samples[0].split
    if as_json:
        typer.echo(json.dumps({"split": split, **result.as_json()}, indent=2))
        return
    cells = [
        ["-" if row[key] is None else format(row[key], how) for key, (_, how) in _COLUMNS.items()]
        for row in result
    ]
    typer.echo(f"Split {split}, threshold {result.threshold:.3g}, device {result.device}.")
    typer.echo(explained(format_table([title for title, _ in _COLUMNS.values()], cells)))
