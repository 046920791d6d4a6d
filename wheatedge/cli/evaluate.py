"""`wheatedge eval` and `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from wheatedge.cli.arguments import AsJson, Device, Model, Overwrite, Scale, Threshold, given
from wheatedge.cli.progress import note, print_json, progress_bar
from wheatedge.tables import Row, explained, format_table

Truth = Annotated[
    Path,
    typer.Argument(help="A table of image,count; a folder of labelled images; or a label file."),
]
_POOR_RELATIVE_RMSE = 0.25
_COLUMNS = {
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
    context: typer.Context,
    model: Model,
    data: Truth,
    split: Annotated[
        str | None,
        typer.Option(help="train, val, test or all. [default: test if there is one, else val]"),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Compare with this model, photo by photo.")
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
    """Score a model's boxes and counts against labels, overall, by domain and by class."""
    from wheatedge.evaluation.evaluate import evaluate as run

    with progress_bar("Scoring") as progress:
        result = run(**given(context, "as_json"), progress=progress, say=note)
    split = split or result.dataset.samples[0].split
    if as_json:
        print_json({"split": split, **result.as_json()})
        return
    tables = [_table("domain", result.rows)]
    if len(result.by_class) > 1:
        rows = [{"class": name, **scores.as_json()} for name, scores in result.by_class.items()]
        tables.append(_table("class", rows))
    if against:
        cells = [(_COLUMNS[key][0], each.as_difference()) for key, each in result.against.items()]
        tables.append(
            format_table(["score", f"{model} less {against} (95% interval)"], cells)
            + "\nA * marks a difference that chance in the choice of photos does not explain."
        )
    typer.echo(f"Split {split}, threshold {result.threshold:.3g}, device {result.device}.")
    typer.echo(explained("\n\n".join(tables)))


def calibrate(
    model: Annotated[
        str, typer.Argument(help="bundled, an .onnx or .safetensors file, or a run folder.")
    ],
    data: Truth,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    split: Annotated[
        str | None,
        typer.Option(help="train, val, test or all. [default: the labels' val, else all but test]"),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Remove a model's bias at your site, with about ten manually counted photos."""
    from wheatedge.export.calibrate import calibrate as run

    with progress_bar("Counting") as progress:
        result = run(model, data, out, split, overwrite=overwrite, progress=progress, say=note)
    stages = {"before": result.before, "after, cross-validated": result.after}
    typer.echo(
        explained(_table("", [{"": name, **each.as_json()} for name, each in stages.items()]))
    )
    if result.threshold == result.old_threshold:
        typer.echo(
            f"These counts give no reason for another threshold: {out} counts as {model} does."
        )
    else:
        typer.echo(
            f"Wrote {out}, with a threshold of {result.threshold:.3g} in place of "
            f"{result.old_threshold:.3g}. Count with --model {out}"
        )
    if (result.after.count_relative_rmse or 0) > _POOR_RELATIVE_RMSE:
        note("Single photos are still far off: check your counts, or label boxes and fine-tune.")


def _table(name: str, rows: list[Row]) -> str:
    shown = [key for key in _COLUMNS if any(row[key] is not None for row in rows)]

    def cell(row: Row, key: str) -> str:
        return "-" if row[key] is None else format(row[key], _COLUMNS[key][1])

    cells = ([row[name], *(cell(row, key) for key in shown)] for row in rows)
    return format_table([name, *(_COLUMNS[key][0] for key in shown)], cells)
