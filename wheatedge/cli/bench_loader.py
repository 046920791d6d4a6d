"""`wheatedge bench loader` and `wheatedge bench loader-parts`."""

from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from wheatedge.cli.arguments import AsJson, Data, Overwrite, Split
from wheatedge.cli.progress import print_json
from wheatedge.files import check_picture

Images = Annotated[int, Option(min=1, help="Use at most this many images.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="[default: cuda if there is one]")]


class ImageFormat(str, Enum):
    jpeg = "jpeg"
    png = "png"


class Disk(str, Enum):
    second_run = "second-run"
    cold = "cold"


def loader(
    data: Data,
    size: Annotated[list[int] | None, Option(min=32, help="Repeatable. [default: 640]")] = None,
    batch_size: Annotated[list[int] | None, Option(min=1, help="Repeatable. [default: 16]")] = None,
    formats: Annotated[
        list[ImageFormat] | None, Option("--format", help="Repeatable. [default: jpeg]")
    ] = None,
    cached: Annotated[bool | None, Option("--cached/--uncached", help="[default: both]")] = None,
    disk: Annotated[
        list[Disk] | None,
        Option(
            help="Race disk caches: a second run's start and first epoch, or later epochs with no "
            "file in memory. Repeatable."
        ),
    ] = None,
    peer: Annotated[list[str] | None, Option(help="Repeatable. [default: all installed]")] = None,
    split: Split = "train",
    images: Images = 500,
    seconds: Annotated[float, Option(min=0, help="Time whole epochs for at least this long.")] = 2,
    device: Device = None,
    chart: Annotated[Path | None, Option(help="Also draw the results in this picture.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Race the loader's full recipe against other libraries' loaders."""
    if chart:
        check_picture(chart, overwrite)
    dataset, on_gpu = _first_images(data, split, images), _on_gpu(device)
    from rich.console import Console

    from wheatedge.bench.loader import contenders, race, report
    from wheatedge.system.machine import describe_machine, name_machine

    in_memory = [cached] if cached is not None else [] if disk else [True, False]
    machine, comparisons = describe_machine(), []
    hardware, console = name_machine(machine, on_gpu), Console(stderr=as_json)
    console.print(f"{len(dataset)} images on {hardware}", markup=False, highlight=False)
    for comparison in race.race(
        dataset,
        contenders.choose(peer, on_gpu),
        formats=[kind.value for kind in formats or [ImageFormat.jpeg]],
        caches=[*((c, None) for c in in_memory), *((False, kind.value) for kind in disk or ())],
        sizes=size or [640],
        batch_sizes=batch_size or [16],
        cores=machine["cores"],
        gpu=on_gpu,
        seconds=seconds,
    ):
        comparisons.append(comparison)
        console.print(report.table(comparison))
    if chart:
        report.save_chart(comparisons, hardware, chart)
    if as_json:
        print_json({"machine": machine, "images": len(dataset), "comparisons": comparisons})


def loader_parts(
    data: Data,
    split: Split = "train",
    images: Images = 500,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Time planning, BBoxCut, the first batch, a tenfold larger set and a GPU's render kernel."""
    dataset, on_gpu = _first_images(data, split, images), _on_gpu(device)
    from wheatedge.bench.loader.parts import time_parts
    from wheatedge.system.machine import describe_machine, name_machine

    machine, figures = describe_machine(), time_parts(dataset, "cuda" if on_gpu else "cpu")
    if as_json:
        print_json({"machine": machine, **figures})
        return
    typer.echo(name_machine(machine, on_gpu))
    for name, value in figures.items():
        typer.echo(f"{value:12,.2f}  {name.replace('_', ' ')}")


def _first_images(data: Path, split: str, images: int) -> Any:
    from wheatedge.data.load import load_dataset

    dataset = load_dataset(data).split(split)
    return replace(dataset, samples=dataset.samples[:images])


def _on_gpu(device: str | None) -> bool:
    from wheatedge.loader.backend import open_backend

    return open_backend(device).gpu is not None
