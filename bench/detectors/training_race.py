"""Each entrant trains in turn, in a fresh process, on the same cores, data and input size."""

import json
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from wheatedge.bench.detectors import ours, yolo
from wheatedge.bench.detectors.result import TrainingResult
from wheatedge.data.dataset import Dataset
from wheatedge.drawing import save_figure
from wheatedge.errors import WheatedgeError
from wheatedge.files import write_text
from wheatedge.system.machine import describe_machine, name_machine
from wheatedge.tables import explained, format_table
from wheatedge.training.loop.trainer import fastest_precision
from wheatedge.training.settings.fields import Settings


def race(
    dataset: Dataset,
    out: Path,
    minutes: float,
    size: int,
    chosen: Sequence[str] = (),
    peer_starts: Sequence[Path] = (),
) -> dict[str, Any]:
    """Run the `chosen` entrants, or all that are installed, keeping their runs in `out`."""
    Settings(size=size, minutes=minutes)
    entries: dict[str, Callable[..., TrainingResult]] = {
        "tenth": partial(ours.enter, minutes=minutes / 10, pretrained=True),
        "ours": partial(ours.enter, minutes=minutes, pretrained=True),
        "random": partial(ours.enter, minutes=minutes, pretrained=False),
    }
    for peer in yolo.NAMES if find_spec("ultralytics") else ():
        start = next((path for path in peer_starts if yolo.peer_of(path) == peer), None)
        entries[peer] = partial(yolo.enter, minutes=minutes, peer=peer, start=start)
    if unknown := set(chosen) - set(entries):
        raise WheatedgeError(f"The entrants here are {', '.join(entries)}, not {unknown.pop()}.")
    if out.exists() and any(out.iterdir()):
        raise WheatedgeError(f"{out} is not empty: choose another --out.")

    machine, results = describe_machine(), []
    hardware = name_machine(machine, bool(machine["gpu"]))
    record: dict[str, Any] = {"hardware": hardware, "size": size}
    # Ultralytics has mixed precision on a GPU only.
    record["our_precision"] = fastest_precision(bool(machine["gpu"]))
    for name in dict.fromkeys(chosen or entries):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _print_to_stderr) as pool:
            results.append(pool.submit(entries[name], dataset, out / name, size=size).result())
        # After each entrant, since a race is long enough to be interrupted.
        record["results"] = [asdict(result) for result in results]
        write_text(out / "race.json", json.dumps(record, indent=2))
        _plot(results, hardware, out / "race.png")
    return record


def _print_to_stderr() -> None:
    os.dup2(2, 1)  # Peers print, and standard output may be JSON.


def as_text(record: dict[str, Any]) -> str:
    splits = list(record["results"][0]["scores"])
    titles = ["model", "start", "minutes", *(f"{split} AP50 / ADA / MAE" for split in splits)]
    scores = "{ap50:.3f} / {ada:.3f} / {count_mae:.2f}"
    rows = (
        [result["name"], result["start"], f"{result['minutes']:.1f}"]
        + [scores.format(**result["scores"][split]) for split in splits]
        for result in record["results"]
    )
    caption = "On {hardware}; ours in {our_precision}.".format(**record)
    return explained(f"{caption}\n{format_table(titles, rows)}")


def _plot(results: list[TrainingResult], hardware: str, path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, field in zip(figure.subplots(1, 2), ("ap50", "ada"), strict=True):
        for result in results:
            axes.plot(
                [point.minutes for point in result.curve],
                [getattr(point, field) for point in result.curve],
                "o-",
                label=f"{result.name}, {result.start}, {result.minutes:.0f} min",
            )
        axes.set(ylabel=f"val {field.upper()}", xlabel=f"minutes on {hardware}", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    save_figure(figure, path)
