"""Whole-folder counting, raced against SAHI or Ultralytics' `predict`."""

import math
import multiprocessing
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import numpy as np

from wheatedge.bench.count_photos import write_stitched
from wheatedge.bench.stopwatch import Stopwatch
from wheatedge.bundled import locate
from wheatedge.data.dataset import Dataset, Sample
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.open import open_runtime
from wheatedge.field.count import count_photos
from wheatedge.field.photos import find_photos
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import prefetch
from wheatedge.system.machine import peak_memory_mb

_IMAGES_FOR_THRESHOLD = 60
_BARE_PASSES = 40
_MEMORY_RUNS = (100, 1000)
_PEER_FORMAT = {".onnx": "onnx", ".engine": "engine"}


@dataclass(frozen=True)
class CountingResult:
    name: str
    device: str
    threshold: float
    photos_per_second: float
    passes_per_photo: float
    share_outside_network: float
    """Of the time on the clock, in which no pass of the network was running."""
    count_mae: float
    count_relative_error: float | None
    share_beyond_bare_network: float | None = None
    """The share of the time that would be saved if only the network's passes ran."""

    @classmethod
    def of(
        cls,
        name: str,
        device: str,
        threshold: float,
        counts: Sequence[int],
        photos: Sequence[Sample],
        seconds: float,
        network_seconds: float,
        passes: int,
    ) -> "CountingResult":
        true = np.array([len(photo.labels) for photo in photos])
        error = float(np.abs(counts - true).mean())
        relative = error / float(true.mean()) if true.any() else None
        rate, outside = len(photos) / seconds, 1 - network_seconds / seconds
        return cls(name, device, threshold, rate, passes / len(photos), outside, error, relative)


def race(
    model: Path,
    dataset: Dataset,
    split: str,
    photos: int,
    grid: tuple[int, int],
    peers: Sequence[Path],
) -> list[CountingResult]:
    """Each side counts the same JPEG files, stitched from `split`, after one photo's warm-up."""
    for weights in peers:
        if not weights.is_file():
            raise WheatedgeError(f"There are no weights at {weights}.")
    stopwatch = Stopwatch(open_runtime(model, photos=photos))
    with tempfile.TemporaryDirectory() as name, Detector(stopwatch) as detector:
        scratch, size = Path(name), detector.info.source_size
        made = write_stitched(scratch / "photos", dataset.split(split).samples, photos, grid, size)
        detector(made[0].path)
        stopwatch.spans.clear()
        start = perf_counter()
        counts = count_photos(
            find_photos([scratch / "photos"]).photos, detector, scratch / "out"
        ).counts
        timing = perf_counter() - start, covered_seconds(stopwatch.spans), len(stopwatch.spans)
        ours = CountingResult.of(
            "wheatedge", detector.device, detector.threshold, [*counts.values()], made, *timing
        )
        bare = ours.photos_per_second * ours.passes_per_photo / _bare_passes_per_second(stopwatch)
        results = [replace(ours, share_beyond_bare_network=1 - bare)]
        if peers:
            val = dataset.split("val").samples
            val_photos = math.ceil(min(len(val), _IMAGES_FOR_THRESHOLD) / math.prod(grid))
            tuning = write_stitched(scratch / "val", val, val_photos, grid, size)
            export_as = _PEER_FORMAT.get(locate(model).suffix)
            for weights in peers:
                results += _race_peer(weights, export_as, detector, grid != (1, 1), tuning, made)
        return results


def _race_peer(
    weights: Path,
    export_as: str | None,
    ours: Detector,
    is_tiled: bool,
    tuning: Sequence[Sample],
    photos: Sequence[Sample],
) -> Iterator[CountingResult]:
    from wheatedge.bench.count_peer import Predictor, Sahi, forms_of

    folder = photos[0].path.parent
    for form, path in forms_of(weights, export_as, ours.info.input_size, folder.parent).items():
        peer = (Sahi if is_tiled else Predictor)(path, ours.info, ours.device)
        peer.choose_threshold(tuning)
        start = perf_counter()
        counts = [len(found) for found in peer(folder)]
        timing = perf_counter() - start, peer.network_seconds, peer.passes
        name = f"{peer.name} with {form}"
        yield CountingResult.of(name, ours.device, peer.threshold, counts, photos, *timing)


def _bare_passes_per_second(runtime: Runtime) -> float:
    side = runtime.info.input_size
    frame = np.random.default_rng(0).integers(256, size=(1, side, side, 3), dtype=np.uint8)
    start = perf_counter()
    threads = runtime.concurrency
    passes = list(prefetch(runtime.run, [frame] * _BARE_PASSES * threads, threads))
    return len(passes) / (perf_counter() - start)


def covered_seconds(spans: Sequence[tuple[float, float]]) -> float:
    """The length of the spans' union: passes overlap when several threads run them."""
    covered, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def memory_by_photos(model: Path, samples: Sequence[Sample]) -> dict[int, float | None]:
    """Peak megabytes of a fresh process that counts so many copies of the labelled images."""
    peaks = {}
    for photos in _MEMORY_RUNS:
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            for number, sample in enumerate(islice(cycle(samples), photos)):
                shutil.copyfile(sample.path, Path(scratch, f"{number}{sample.path.suffix}"))
            peaks[photos] = process.submit(_count_for_memory, model, Path(scratch)).result()
    return peaks


def _count_for_memory(model: Path, folder: Path) -> float | None:
    photos = find_photos([folder]).photos
    with Detector(model, photos=len(photos)) as detector:
        count_photos(photos, detector, folder / "out")
    return peak_memory_mb()
