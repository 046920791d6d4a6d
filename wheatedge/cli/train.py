"""`wheatedge train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from wheatedge.cli.arguments import Changes, Device, Weights, given, training_changes


def train(
    context: typer.Context,
    data: Annotated[
        list[Path], Argument(help="Folders of labelled images, or label files, in any formats.")
    ],
    out: Annotated[Path, Option(help="The run folder.")] = Path("runs/train"),
    model: Annotated[
        str,
        Option(
            help="wh-detr-n, wh-detr-s or wh-detr-l; faster-rcnn, fcos, detr or rt-detr; "
            "or bundled, a .safetensors or a run folder to fine-tune."
        ),
    ] = "wh-detr-n",
    empty: Annotated[
        list[Path] | None, Option(help="Photos, or a folder, with nothing to find. Repeatable.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="Photos, or a folder, for a model to label. Repeatable.")
    ] = None,
    teacher: Annotated[
        list[Path] | None,
        Option(help="A trained model to learn from, which also labels --unlabelled. Repeatable."),
    ] = None,
    device: Device = "auto",
    size: Annotated[
        int | None, Option(help="The input's side in pixels. [default: the model's]")
    ] = None,
    epochs: Annotated[int | None, Option(help="[default: 50, more for a small set]")] = None,
    minutes: Annotated[float | None, Option(help="Fit the run into this time.")] = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    accumulate: Annotated[int | None, Option(help="Batches to one optimiser step.")] = None,
    patience: Annotated[int | None, Option(help="Stop after this many worse validations.")] = None,
    seed: int | None = None,
    weights: Weights = None,
    pretrained: Annotated[bool | None, Option(help="--no-pretrained is --weights random.")] = None,
    network: Annotated[list[str] | None, Option(help="field=value, to change the preset.")] = None,
    recipe: Annotated[str | None, Option(help="An augmentation recipe, or a TOML file.")] = None,
    augment: Annotated[list[str] | None, Option(help="field=value, to change the recipe.")] = None,
    protocol: Annotated[str | None, Option(help="wh-detr-paper or bboxcut-paper.")] = None,
    changes: Changes = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Train a detector on labelled photos."""
    options = given(context, "changes") | training_changes(changes)

    from wheatedge.training.train import train as run

    typer.echo(run(**options))
