"""Counting a mosaic by plot: its accuracy, its memory, and where its time goes."""

import multiprocessing
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import numpy as np

from wheatedge.bench.count import covered_seconds
from wheatedge.bench.count_photos import stitch
from wheatedge.bench.mosaic_field import write_field
from wheatedge.bench.stopwatch import Stopwatch
from wheatedge.data.dataset import Sample
from wheatedge.export.runtime.open import open_runtime
from wheatedge.field.count import count_photos
from wheatedge.field.layout import Layout
from wheatedge.field.photos import find_photos
from wheatedge.inference.detector import Detector
from wheatedge.system.machine import peak_memory_mb

_PHOTO_MM, _DEGREES = 307.2, 27
"""The ground that a labelled image is taken to show: 1,024 pixels of 0.3 mm."""


@dataclass(frozen=True)
class MosaicResult:
    plots: int
    area_m2: float
    seconds: float
    share_outside_network: float
    peak_memory_mb: float | None
    errors: list[float | None]
    """Each plot's count over that of its photos counted alone, less 1. None if it has none."""
    marked: int
    """How many plots have a `check`."""


def measure(
    model: Path,
    samples: Sequence[Sample],
    plots: int,
    grid: tuple[int, int],
    gigapixels: float,
    mm_per_pixel: float,
) -> list[MosaicResult]:
    """For a quarter of the plots and then for all, each time in a fresh process."""
    each, size = grid[0] * grid[1], (round(_PHOTO_MM / mm_per_pixel),) * 2
    chosen = list(islice(cycle(samples), plots * each))
    members = [chosen[start : start + each] for start in range(0, len(chosen), each)]
    paths = list({sample.path: None for sample in chosen})
    with Detector(model, photos=len(paths)) as detector:
        alone = dict(zip(paths, map(len, detector(paths)), strict=True))
    expected = [sum(alone[sample.path] for sample in plot) for plot in members]
    results = []
    for number in sorted({plots // 4, plots} - {0}):
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            path, side = Path(scratch, "field.tif"), round((gigapixels * 1e9) ** 0.5)
            pictures = (stitch(plot, grid[0], size)[0] for plot in members[:number])
            outlines = write_field(path, pictures, side, _DEGREES, mm_per_pixel)
            results.append(process.submit(_count, model, path, outlines, expected).result())
    return results


def _count(model: Path, path: Path, outlines: Path, expected: list[int]) -> MosaicResult:
    import wheatedge.trial.layers  # noqa: F401 (loading libraries is not timed)

    photos = find_photos([path]).photos
    stopwatch = Stopwatch(open_runtime(model, photos=Layout(photos, outlines).at_once))
    with Detector(stopwatch) as detector:
        start = perf_counter()
        rows = count_photos(
            photos, detector, path.with_name("out"), layout=Layout(photos, outlines)
        ).plots
        seconds = perf_counter() - start
    return MosaicResult(
        len(rows),
        float(np.sum([row["area_m2"] or 0 for row in rows])),
        seconds,
        1 - covered_seconds(stopwatch.spans) / seconds,
        peak_memory_mb(),
        [
            row["count"] / heads - 1 if heads and row["count"] is not None else None
            for row, heads in zip(rows, expected, strict=False)
        ],
        sum(bool(row["check"]) for row in rows),
    )
