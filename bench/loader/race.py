"""Whole epochs of each contender, each in a process of its own."""

import multiprocessing
import os
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import psutil
import torch

from wheatedge.bench.loader.contenders import CONTENDERS, OURS
from wheatedge.bench.loader.workload import Workload, stage
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.dataset import Dataset


@dataclass(frozen=True)
class LoaderResult:
    name: str
    on_gpu: bool
    images_per_second: float
    peak_memory_mb: float
    """What building and running it added to the RAM of its processes, with its cache."""
    peak_gpu_memory_mb: float
    """Of torch's allocator, so without DALI's own buffers."""
    lacks: str


@dataclass(frozen=True)
class Comparison:
    format: str
    cached: bool
    size: int
    batch_size: int
    results: list[LoaderResult]
    over_best_cpu_peer: float | None
    over_best_gpu_peer: float | None
    disk: str | None = None


def epoch_rate(
    batches: Iterable[Any], images: int, seconds: float, prepare: Callable[[], None] = lambda: None
) -> float:
    """Images a second over whole epochs, for at least this long. `prepare` is not timed."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        prepare()
        start = time.perf_counter()
        deque(batches, maxlen=0)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return len(times) * images / sum(times)


def _drop_from_memory(folder: Path) -> None:
    """Make the next epoch read the disk, as that of a set far larger than the memory does."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _family_memory() -> int:
    """Bytes in the fork server and all below it, shared pages counted once."""
    server, total = psutil.Process(os.getppid()), 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def _run(name: str, work: Workload, seconds: float, folder: Path) -> LoaderResult:
    os.environ["WHEATEDGE_CACHE"] = str(folder / "cache")
    os.dup2(2, 1)  # Peers print, and standard output may be JSON.
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork", force=True)  # Peers' workers then share their cache.
    contender = CONTENDERS[name]
    import_module(contender.module)
    work = replace(work, gpu=work.gpu and contender.uses_gpu)
    memory, finished = [_family_memory()], threading.Event()

    def watch() -> None:
        while not finished.wait(1):
            memory.append(_family_memory())

    start = time.perf_counter()
    batches = contender.build(work)
    first_epoch = iter(batches)  # Workers fork here, before there is another thread.
    threading.Thread(target=watch, daemon=True).start()
    deque(first_epoch, maxlen=0)  # Compiles kernels and fills caches.
    if work.disk == "second-run":
        rate = len(work.dataset) / (time.perf_counter() - start)
    else:
        prepare = partial(_drop_from_memory, folder) if work.disk else lambda: None
        rate = epoch_rate(batches, len(work.dataset), seconds, prepare)
    finished.set()
    peak = max(*memory, _family_memory()) - memory[0]
    gpu_peak = torch.cuda.max_memory_reserved() if work.gpu else 0
    return LoaderResult(name, work.gpu, rate, peak / 1e6, gpu_peak / 1e6, contender.lacks)


def _lead(results: list[LoaderResult], on_gpu: bool) -> float | None:
    rates = [r.images_per_second for r in results if r.on_gpu == on_gpu and OURS not in r.name]
    return results[0].images_per_second / max(rates) if rates else None


def race(
    dataset: Dataset,
    names: Sequence[str],
    *,
    formats: Sequence[str],
    caches: Sequence[tuple[bool, str | None]],
    sizes: Sequence[int],
    batch_sizes: Sequence[int],
    cores: int,
    gpu: bool,
    seconds: float,
) -> Iterator[Comparison]:
    """One comparison for each combination. `names` starts with ours.

    Each of `caches` is a workload's `cached` and `disk`. Those with a `disk` must come last, since
    Ultralytics reads its disk cache whenever it finds one.
    """
    keep_peers_offline()
    os.environ["YOLO_VERBOSE"] = "false"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for image_format in formats:
        with tempfile.TemporaryDirectory(prefix="wheatedge-race-") as folder:
            staged = stage(dataset, Path(folder), image_format)
            for (cached, disk), size, batch_size in product(caches, sizes, batch_sizes):
                work, results = Workload(staged, size, batch_size, cached, cores, gpu, disk), []
                for name in names:
                    for _ in range(2 if disk == "second-run" else 1):
                        with ProcessPoolExecutor(1, context) as process:
                            run = process.submit(_run, name, work, seconds, Path(folder))
                    results.append(run.result())
                leads = _lead(results, on_gpu=False), _lead(results, on_gpu=True)
                yield Comparison(image_format, cached, size, batch_size, results, *leads, disk)
