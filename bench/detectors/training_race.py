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
from rich.table import Table

from wheatedge.bench.detectors import ours, yolo
from wheatedge.bench.detectors.result import TrainingResult
from wheatedge.data.dataset import Dataset
from wheatedge.drawing import save_figure
from wheatedge.errors import WheatedgeError
from wheatedge.files import write_text
from wheatedge.system.machine import describe_machine, name_machine
from wheatedge.training.machine import fastest_precision
from wheatedge.training.settings import Settings


def race(
    dataset: Dataset,
    out: Path,
    minutes: float,
    size: int,
    chosen: Sequence[str] = (),
    peer_start: Path | None = None,
) -> dict[str, Any]:
    """Run the `chosen` entrants, or all that are installed, keeping their runs in `out`."""
    Settings(size=size, minutes=minutes)
    entries: dict[str, Callable[..., TrainingResult]] = {
        "tenth": partial(ours.enter, minutes=minutes / 10, pretrained=True),
        "ours": partial(ours.enter, minutes=minutes, pretrained=True),
        "yolo11n": partial(yolo.enter, minutes=minutes, start=peer_start),
        "random": partial(ours.enter, minutes=minutes, pretrained=False),
    }
    if not find_spec("ultralytics"):
        del entries["yolo11n"]
    if unknown := set(chosen) - set(entries):
        raise WheatedgeError(f"The entrants here are {', '.join(entries)}, not {unknown.pop()}.")
    if out.exists() and any(out.iterdir()):
        raise WheatedgeError(f"{out} is not empty: choose another --out.")

    machine, standings = describe_machine(), []
    hardware = name_machine(machine, bool(machine["gpu"]))
    result: dict[str, Any] = {"hardware": hardware, "size": size}
    # Ultralytics has mixed precision on a GPU only.
    result["our_precision"] = fastest_precision()
    for name in dict.fromkeys(chosen or entries):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _print_to_stderr) as pool:
            standings.append(pool.submit(entries[name], dataset, out / name, size=size).result())
        # After each entrant, since a race is long enough to be interrupted.
        result["standings"] = [asdict(standing) for standing in standings]
        write_text(out / "race.json", json.dumps(result, indent=2))
        _plot(standings, hardware, out / "race.png")
    return result


def _print_to_stderr() -> None:
    os.dup2(2, 1)  # Peers print, and standard output may be JSON.


def table(result: dict[str, Any]) -> Table:
    splits = list(result["standings"][0]["scores"])
    titles = [f"{split} AP50 / ADA / count error" for split in splits]
    rows = Table(
        "model",
        "start",
        "minutes",
        *titles,
        caption="{hardware}; ours in {our_precision}".format(**result),
    )
    for standing in result["standings"]:
        cells = [
            "{ap50:.3f} / {ada:.3f} / {count_mae:.2f}".format(**standing["scores"][split])
            for split in splits
        ]
        rows.add_row(standing["name"], standing["start"], f"{standing['minutes']:.1f}", *cells)
    return rows


def _plot(standings: list[TrainingResult], hardware: str, path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, field in zip(figure.subplots(1, 2), ("ap50", "ada"), strict=True):
        for standing in standings:
            axes.plot(
                [point.minutes for point in standing.curve],
                [getattr(point, field) for point in standing.curve],
                "o-",
                label=f"{standing.name}, {standing.start}, {standing.minutes:.0f} min",
            )
        axes.set(ylabel=f"val {field.upper()}", xlabel=f"minutes on {hardware}", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    save_figure(figure, path)
