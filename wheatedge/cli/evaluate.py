"""`wheatedge eval`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wheatedge.bundled import locate
from wheatedge.cli.arguments import AsJson, Data, Model
from wheatedge.cli.count import Scale, Threshold
from wheatedge.errors import WheatedgeError
from wheatedge.files import check_picture

if TYPE_CHECKING:
    from wheatedge.field.evaluation import Evaluation

_COLUMNS = {
    "images": ("images", "d"),
    "ap50": ("AP50", ".3f"),
    "ap": ("AP", ".3f"),
    "ada": ("ADA", ".3f"),
    "precision": ("prec.", ".3f"),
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
    from wheatedge.cli.progress import progress_bar
    from wheatedge.data.load import load_dataset
    from wheatedge.field import evaluation
    from wheatedge.inference.detector import Detector

    pictures = [path.resolve() for path in (plot, confusion, heat_maps) if path]
    if len(set(pictures)) < len(pictures):
        raise WheatedgeError("Give each picture a file of its own.")
    for path in filter(None, (plot, confusion)):
        check_picture(path, overwrite, (".png", ".svg", ".pdf"))
    if heat_maps:
        check_picture(heat_maps, overwrite)
        if locate(model, ".safetensors").suffix.lower() != ".safetensors":
            raise WheatedgeError("Heat maps need gradients: give the model's .safetensors file.")
        from wheatedge.field.heat_maps import draw_heat_maps
    dataset = load_dataset(data)
    for note in dataset.notes:
        typer.echo(note, err=True)
    split = split or ("test" if any(each.split == "test" for each in dataset.samples) else "val")
    chosen = dataset if split == "all" else dataset.split(split)
    with (
        Detector(model, threshold, scale, len(chosen)) as detector,
        progress_bar("Scoring") as progress,
    ):
        result = evaluation.evaluate(detector, chosen, progress)
    if as_json:
        typer.echo(json.dumps({"split": split, **result.as_json()}, indent=2))
    else:
        typer.echo(
            f"Split {split}, threshold {result.threshold:.3g}. Count errors are heads an image."
        )
        _print_table(result)
    if plot or confusion:
        from wheatedge.field.score_plots import plot_confusion, plot_counts
    if plot:
        plot_counts(result, plot)
    if confusion:
        plot_confusion(result, confusion)
    if heat_maps:
        draw_heat_maps(model, chosen.samples, result.threshold, heat_maps)


def _print_table(result: "Evaluation") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    titles = (Column(title, justify="right") for title, _ in _COLUMNS.values())
    table = Table("domain", *titles, box=None, pad_edge=False)
    domains = result.by_domain.items() if any(result.by_domain) else []
    for name, scores in [*domains, ("overall", result.overall)]:
        values = [(getattr(scores, field), layout) for field, (_, layout) in _COLUMNS.items()]
        table.add_row(
            name, *("-" if value is None else format(value, how) for value, how in values)
        )
    # Wide, or a narrow terminal would have digits cut off.
    Console(markup=False, emoji=False, width=200).print(table)
