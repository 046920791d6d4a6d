"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

MODEL_HELP = (
    "A .safetensors, .onnx or .engine file, a run folder, bundled, or an Ultralytics .onnx file."
)
Model = Annotated[Path, typer.Argument(help=MODEL_HELP)]
Data = Annotated[Path, typer.Argument(help="A folder of labelled images, or a label file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Weights = Annotated[
    str | None,
    typer.Option(help="coco, imagenet or random. [default: imagenet for WH-DETR, else coco]"),
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", help="field=value, for any other training setting.")
]
Split = Annotated[str, typer.Option(help="train, val or test.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Device = Annotated[
    str,
    typer.Option(
        metavar="auto|cpu|cuda|cuda:N", help="Where to run. auto takes a GPU if it can be used."
    ),
]
Threshold = Annotated[
    float | None, typer.Option(help="The least score that counts. [default: the model's own]")
]
Scale = Annotated[
    float | None,
    typer.Option(help="Resize every photo by this factor. [default: found for each]"),
]
MmPerPixel = Annotated[
    float | None,
    typer.Option(help="A pixel's size at the heads' height: gives density, hints at scale."),
]


def given(context: typer.Context, *left_out: str) -> dict[str, Any]:
    """A command's arguments, for the Python function that takes them under the same names."""
    arguments = context.params.items()
    return {name: value for name, value in arguments if value is not None and name not in left_out}


def training_changes(changes: list[str] | None) -> dict[str, Any]:
    """The values of `--set`, checked now so that a slip is reported before torch has loaded."""
    from wheatedge.options import as_changes
    from wheatedge.training.settings.fields import Settings

    Settings().changed(**(values := as_changes(changes or ())))
    return values
