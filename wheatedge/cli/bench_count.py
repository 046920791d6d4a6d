"""`wheatedge bench count`, `mosaic`, `scale` and `trust`."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from wheatedge.cli.arguments import AsJson, Data, Model
from wheatedge.cli.progress import print_json
from wheatedge.errors import WheatedgeError


def count(
    model: Model,
    data: Data,
    peer_weights: Annotated[
        list[Path] | None, typer.Option(help="A YOLO trained on the same data. It may be repeated.")
    ] = None,
    split: Annotated[str, typer.Option(help="The images to make the photos from.")] = "test",
    photos: Annotated[int, typer.Option(min=1, help="How many photos to count.")] = 24,
    grid: Annotated[str, typer.Option(help="Columns x rows of images in each photo.")] = "5x4",
    memory: Annotated[
        bool, typer.Option("--memory", help="Also measure peak memory on 100 and 1,000 images.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Time counting a folder of photos, beside SAHI or, with --grid 1x1, Ultralytics' predict."""
    from wheatedge.bench.count import memory_by_photos, race
    from wheatedge.data.load import load_dataset
    from wheatedge.system.machine import describe_machine, name_machine

    shape, dataset = _shape(grid), load_dataset(data)
    with redirect_stdout(sys.stderr):  # The peers chatter.
        results = race(model, dataset, split, photos, shape, peer_weights or ())
    peaks = memory_by_photos(model, dataset.split(split).samples) if memory else {}
    machine = describe_machine()
    if as_json:
        facts = {"photos": photos, "grid": grid, "machine": machine, "peak_memory_mb": peaks}
        print_json({"results": results, **facts})
        return
    on_gpu = results[0].device != "cpu"
    typer.echo(f"{photos} photos of {grid} {split} images on {name_machine(machine, on_gpu)}")
    for result in results:
        share = f" ({result.count_relative_error:.1%})" if result.count_relative_error else ""
        typer.echo(
            f"{result.name}: {result.photos_per_second:.2f} photos/s, "
            f"{result.passes_per_photo:.1f} passes a photo, "
            f"{result.share_outside_network:.1%} of the time outside the network, "
            f"count error {result.count_mae:.1f}{share}"
        )
    beyond = results[0].share_beyond_bare_network
    typer.echo(f"Share of wheatedge's time beyond that of its passes run alone: {beyond:.1%}")
    for number, peak in peaks.items():
        typer.echo(f"Peak memory on {number:,} images: {f'{peak:.0f} MB' if peak else 'unknown'}")
    if peer_weights:
        ours, *peers = (result.photos_per_second for result in results)
        typer.echo(f"wheatedge is {ours / max(peers):.2f} times as fast as the fastest peer.")
    else:
        typer.echo("No peer was raced: name a YOLO's weights with --peer-weights.")


def _shape(grid: str) -> tuple[int, int]:
    if not (shape := re.fullmatch(r"([1-9]\d?)x([1-9]\d?)", grid)):
        raise WheatedgeError(f"--grid must be columns and rows, such as 5x4, not {grid}.")
    return int(shape[1]), int(shape[2])


def mosaic(
    model: Model,
    data: Data,
    split: Annotated[str, typer.Option(help="The images to make the plots from.")] = "test",
    plots: Annotated[int, typer.Option(min=1, help="How many plots to count.")] = 12,
    grid: Annotated[str, typer.Option(help="Columns x rows of images in each plot.")] = "3x7",
    gigapixels: Annotated[float, typer.Option(min=0.01, help="The mosaic's size.")] = 2,
    mm_per_pixel: Annotated[float, typer.Option(min=0.1, help="Its resolution.")] = 0.3,
    as_json: AsJson = False,
) -> None:
    """Count a mosaic of labelled images by plot, for accuracy, time and memory."""
    from wheatedge.bench.mosaic import measure
    from wheatedge.data.load import load_dataset

    samples = load_dataset(data).split(split).samples
    results = measure(model, samples, plots, _shape(grid), gigapixels, mm_per_pixel)
    if as_json:
        print_json({"results": results})
        return
    for result in results:
        errors = " ".join("none" if error is None else f"{error:+.1%}" for error in result.errors)
        typer.echo(
            f"{result.plots} plots, {result.area_m2:.1f} m²: {result.seconds:.1f} s, "
            f"{result.share_outside_network:.1%} of it outside the network, peak memory "
            f"{result.peak_memory_mb or 0:.0f} MB, {result.marked} marked\n"
            f"  each count against its photos' own: {errors}"
        )


def scale(
    model: Model,
    data: Data,
    split: Annotated[str, typer.Option(help="The images to make the photos from.")] = "val",
    as_json: AsJson = False,
) -> None:
    """Measure how far counts move when images are stitched together, resized or degraded."""
    from wheatedge.bench.count_scale import measure_drift
    from wheatedge.data.load import load_dataset
    from wheatedge.inference.detector import Detector

    with Detector(model) as detector:
        drifts = measure_drift(detector, load_dataset(data).split(split).samples)
    if as_json:
        print_json({"results": drifts})
        return
    typer.echo("Change from the sum of the images' own counts, for each twelve images:")
    for drift in drifts:
        errors = "".join(f"{error:+8.1%}" for error in drift.errors)
        typer.echo(f"{drift.photo:34}{drift.resized:4}x{errors}")


def trust(
    model: Model,
    data: Data,
    empty: Annotated[list[Path] | None, typer.Argument(help="Photos without wheat.")] = None,
    far: Annotated[Path | None, typer.Option(help="Labelled photos from other sites.")] = None,
    photos: Annotated[int, typer.Option(min=1, help="How many to spoil in each way.")] = 40,
    tuning: Annotated[
        bool, typer.Option("--tuning", help="Use the photos and damage that set the limits.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how many wrong counts, and how many right ones, are withheld or marked."""
    from wheatedge.bench.count_trust import damaged_outcomes, heads_in, outcomes, tally
    from wheatedge.bench.damage import HELD_OUT, TUNED_ON
    from wheatedge.data.folders import photos_under
    from wheatedge.data.load import load_dataset
    from wheatedge.inference.detector import Detector
    from wheatedge.tables import format_table

    dataset = load_dataset(data)
    splits = {name: dataset.split(name).samples for name in ("val", "test")[: 1 if tuning else 2]}
    runs = {name: heads_in(samples) for name, samples in splits.items()}
    runs["far sites"] = heads_in(load_dataset(far).samples if far else ())
    runs["no wheat"] = dict.fromkeys(photos_under(empty or ()).files, 0)
    with Detector(model, photos=photos) as detector:
        groups = {name: outcomes(detector, labelled) for name, labelled in runs.items() if labelled}
        originals = [sample for samples in splits.values() for sample in samples]
        spoilt = dict(
            damaged_outcomes(detector, originals, TUNED_ON if tuning else HELD_OUT, photos)
        )
    groups |= spoilt | {"all damaged": [outcome for group in spoilt.values() for outcome in group]}
    tallies = {name: tally(group) for name, group in groups.items()}
    if as_json:
        print_json({"results": tallies})
        return
    typer.echo(
        "Photos that are withheld or marked. A wrong count is off by over 25% and over five heads; "
        "a right one is within 10%."
    )
    rows = ([name, *(f"{n} of {of}" for n, of in row.values())] for name, row in tallies.items())
    typer.echo(format_table(["photos", *tallies["val"]], rows))
