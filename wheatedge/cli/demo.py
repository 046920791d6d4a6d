"""`wheatedge demo`: the other commands, one after another."""

import shlex
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from wheatedge.errors import WheatedgeError

_PHOTOS_COUNTED = 4


def demo(
    context: typer.Context,
    data: Annotated[
        Path | None, typer.Argument(help="Labelled photos. [default: a synthetic field]")
    ] = None,
    minutes: Annotated[float, typer.Option(help="How long to train.")] = 3,
    out: Annotated[
        Path | None, typer.Option(help="A new folder. [default: runs/demo-TIME]")
    ] = None,
    pretrained: Annotated[bool, typer.Option(help="Start from an ImageNet backbone.")] = True,
) -> None:
    """Run the whole chain: augment, train, export, score, build, count and time."""
    from wheatedge.data.load import load_dataset
    from wheatedge.data.synthetic import write_synthetic_dataset
    from wheatedge.loader.paths import has_dali

    def run(*words: object) -> None:
        arguments = list(map(str, words))
        typer.secho(f"\n$ wheatedge {shlex.join(arguments)}", bold=True)
        root = context.find_root().command
        if status := root.main(arguments, "wheatedge", standalone_mode=False):
            raise typer.Exit(status)

    out = out or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    if out.exists():
        raise WheatedgeError(f"{out} already exists: choose another --out.")
    is_synthetic = data is None
    if data is None:
        typer.echo("Drawing a synthetic field. Its scores say nothing of real wheat.")
        data = write_synthetic_dataset(out / "synthetic")
    photos = [sample.path for sample in load_dataset(data).split("val").samples[:_PHOTOS_COUNTED]]
    onnx = out / "model.onnx"

    run("preview", data, "--out", out / "augmented.jpg")
    options = ["--set", "loader=dali"] * has_dali() + ["--no-pretrained"] * (not pretrained)
    run("train", data, "--minutes", minutes, *options, "--out", out / "train")
    run("export", out / "train", "--out", onnx)
    run("eval", onnx, data)
    if find_spec("tensorrt") or find_spec("tensorrt_rtx"):
        run("build", onnx, "--out", out / "model.engine")
    else:
        typer.echo("\nNo engine is built, since TensorRT is not installed.")
    run("count", *photos, "--model", onnx, "--annotate", "--out", out / "counts")
    run("bench", "latency", onnx)
    picture = min((out / "counts").rglob("*.jpg"))
    typer.echo(f"\nDetections in a {'synthetic ' * is_synthetic}photo: {picture}")
