"""`wheatedge bench train`, `bench networks` and `bench trade-off`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from wheatedge.cli.arguments import AsJson, Data
from wheatedge.cli.progress import print_json
from wheatedge.tables import explained

Seconds = Annotated[float, Option(min=0, help="How long to time for.")]


def train(
    data: Data,
    minutes: Annotated[float, Option(help="Each entrant's training time.")] = 20,
    size: int = 512,
    out: Annotated[Path, Option(help="A new folder for the runs and the plot.")] = Path(
        "runs/race"
    ),
    entrant: Annotated[
        list[str] | None, Option(help="tenth, ours, random, yolo11n or yolo26n. [default: all]")
    ] = None,
    peer_start: Annotated[
        list[Path] | None,
        Option(exists=True, dir_okay=False, help="A YOLO's starting weights. [default: COCO's]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train wh-detr-n and each installed peer against the clock, and score them alike."""
    from wheatedge.bench.detectors.training_race import as_text, race
    from wheatedge.data.load import load_dataset

    result = race(load_dataset(data), out, minutes, size, entrant or (), peer_start or ())
    if as_json:
        print_json(result)
    else:
        typer.echo(f"{as_text(result)}\nThe plot is {out / 'race.png'}.")


def networks(
    preset: Annotated[
        list[str] | None, Argument(help="wh-detr-n or wh-detr-l. [default: both]")
    ] = None,
    seconds: Seconds = 10,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Time wh-detr-n against YOLO11n and YOLO26n, and wh-detr-l against RT-DETR-L."""
    from wheatedge.bench.detectors.networks import PAIRS, race
    from wheatedge.system.device import resolve_device
    from wheatedge.system.machine import describe_machine, name_machine

    device = resolve_device(device)
    hardware = name_machine(describe_machine(), on_gpu=device != "cpu")
    with redirect_stdout(sys.stderr):  # The peers chatter.
        races = [race(name, seconds, device) for name in preset or PAIRS]
    if as_json:
        print_json({"hardware": hardware, "races": races})
        return
    method = "ONNX Runtime, FP32" if device == "cpu" else "PyTorch from CUDA graphs, FP16"
    typer.echo(f"{method}, on {hardware}")
    for result in races:
        times = ", ".join(f"{name} {ms:.2f} ms" for name, ms in result["p50_ms"].items())
        typer.echo(f"{result['size']} px: {times}: {result['ratio']:.2f}x as fast")


def trade_off(
    model: Annotated[Path, Argument(help="A .safetensors file.")],
    data: Data,
    peer: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A YOLO .pt trained on this data.")
    ] = None,
    plot: Annotated[Path | None, Option(help="A .png to draw AP50 against latency in.")] = None,
    seconds: Seconds = 10,
    as_json: AsJson = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the plot.")] = False,
) -> None:
    """Show what fewer decoder layers and queries trade, in accuracy against latency."""
    from wheatedge.bench.detectors import trade_off as bench
    from wheatedge.data.load import load_dataset
    from wheatedge.files import check_picture
    from wheatedge.system.machine import describe_machine, name_machine

    if plot:
        check_picture(plot, overwrite)
    hardware = name_machine(describe_machine(), on_gpu=False)
    with redirect_stdout(sys.stderr):
        points = bench.trade_off(model, load_dataset(data), peer, seconds)
    if as_json:
        print_json({"hardware": hardware, "points": points})
    else:
        typer.echo(f"ONNX Runtime, FP32, on {hardware}")
        lines = ("{p50_ms:7.1f} ms  val AP50 {ap50:.3f}  {name}".format(**each) for each in points)
        typer.echo(explained("\n".join(lines)))
    if plot:
        bench.plot(points, hardware, plot)
