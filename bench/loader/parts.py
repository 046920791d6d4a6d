"""The loader's parts and its growth, each timed alone."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import torch

from wheatedge.augment.bboxcut import bboxcut
from wheatedge.augment.levels import lay_out
from wheatedge.augment.plan import Planner, Sources
from wheatedge.bench.loader.race import epoch_rate
from wheatedge.bench.loader.workload import FULL, stage
from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.images import read_image
from wheatedge.kernels.records import noise_table
from wheatedge.loader.loader import Loader
from wheatedge.metrics.matching import box_iou
from wheatedge.timing import median_ms

_SIZE, _BATCH, _SOURCE_SIDE, _PLANNED_IMAGES = 640, 16, 1024, 256
_FIRST_BATCH = """
import sys, time, wheatedge
Loader = wheatedge.Loader
start = time.perf_counter()
next(iter(Loader(sys.argv[1], None, device=sys.argv[2])))
print(time.perf_counter() - start)
"""


def _median_seconds(work: Callable[[], Any]) -> float:
    return median_ms({"work": work}, seconds=0.2)["work"] / 1e3


def _random_boxes(count: int, rng: np.random.Generator) -> np.ndarray:
    corners = rng.uniform(0, _SOURCE_SIDE - 110, (count, 2))
    return np.hstack([corners, corners + rng.uniform(40, 110, (count, 2))]).astype(np.float32)


def _planner(boxes: int) -> tuple[Planner, int]:
    """A planner for made-up images, and the 32-bit words of memory that they would take."""
    rng, labels = np.random.default_rng(0), np.zeros(boxes, np.int64)
    samples = [Sample(Path(), _random_boxes(boxes, rng), labels) for _ in range(_PLANNED_IMAGES)]
    sources = Sources.of(samples, [(_SOURCE_SIDE, _SOURCE_SIDE)] * len(samples))
    scales = np.full(len(samples), _SIZE / _SOURCE_SIDE)
    levels = lay_out(sources.sizes, scales, *FULL.zooms())
    where = {"order": np.arange(len(samples)), "headers": np.cumsum(levels.words) - levels.words}
    planner = Planner(
        sources, levels, FULL, size=_SIZE, scales=scales, level_zoom=1.0, key=0, **where
    )
    return planner, int(levels.words.sum())


def planning_rate(boxes: int) -> float:
    planner, _ = _planner(boxes)
    starts = range(0, _PLANNED_IMAGES, _BATCH)
    seconds = _median_seconds(lambda: [planner.plan(at, at + _BATCH) for at in starts])
    return _PLANNED_IMAGES / seconds


def plain_bboxcut(image: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What one would write with NumPy and OpenCV, for an image that has been chosen."""
    colour = [cv2.calcHist([image], [index], None, [256], [0, 256]).argmax() for index in range(3)]
    overlap = box_iou(boxes, boxes)
    np.fill_diagonal(overlap, 0)
    chosen = boxes[(overlap.max(axis=1) <= 0.5) & (rng.random(len(boxes)) <= 0.3)]
    room = chosen[:, 2:] - chosen[:, :2]
    sides = rng.uniform(0, 0.3 * room)
    corners = chosen[:, :2] + rng.uniform(0, room - sides)
    masked = image.copy()
    for left, top, right, bottom in np.hstack([corners, corners + sides]).round().astype(int):
        masked[top:bottom, left:right] = colour
    return masked


def bboxcut_times(sample: Sample) -> dict[str, float]:
    rng = np.random.default_rng(0)
    image = cv2.resize(read_image(sample.path), (_SOURCE_SIDE, _SOURCE_SIDE))
    boxes = _random_boxes(50, rng)
    ours = _median_seconds(lambda: bboxcut(image, boxes, p_aug=1, seed=rng))
    plain = _median_seconds(lambda: plain_bboxcut(image, boxes, rng))
    return {"bboxcut_ms": ours * 1e3, "plain_bboxcut_ms": plain * 1e3, "bboxcut_lead": plain / ours}


def first_batch_seconds(dataset: Dataset, device: str) -> float:
    """In a new process, after its imports. An earlier one has left the compiled kernels on disk."""
    with tempfile.TemporaryDirectory(prefix="wheatedge-start-") as folder:
        stage(dataset, Path(folder), "jpeg")
        command = [sys.executable, "-c", _FIRST_BATCH, folder, device]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def growth(dataset: Dataset, images: int, device: str) -> dict[str, float]:
    """The cost of an image in a set of this many, made by repeating the data, at 320 px."""
    repeated = replace(dataset, samples=tuple(islice(cycle(dataset.samples), images)))
    start = time.perf_counter()
    loader = Loader(repeated, None, size=_SIZE // 2, device=device)
    deque(loader, maxlen=0)
    first_epoch, rates, memory = time.perf_counter() - start, [], []
    for _ in range(5):
        rates.append(epoch_rate(loader, images, 0))
        memory.append(psutil.Process().memory_info().rss / 1e6)
    return {
        f"first_epoch_ms_per_image_of_{images}": first_epoch / images * 1e3,
        f"later_epochs_ms_per_image_of_{images}": 1e3 / statistics.median(rates),
        f"memory_growth_mb_over_4_epochs_of_{images}": memory[-1] - memory[0],
    }


def gpu_render_share() -> dict[str, float]:
    """The render kernel's bytes a second, at 7 an output pixel, against a device-to-device copy."""
    from wheatedge.augment.on_gpu import launching, upload, view
    from wheatedge.kernels import gpu

    device = torch.device("cuda", torch.cuda.current_device())
    planner, count = _planner(50)
    plan = planner.plan(0, _PLANNED_IMAGES)
    words = torch.randint(1 << 24, (count,), dtype=torch.int32, device=device)
    spare, noise = torch.empty_like(words), torch.from_numpy(noise_table()).to(device)
    images = torch.empty((_PLANNED_IMAGES, _SIZE, _SIZE, 3), dtype=torch.uint8, device=device)

    def seconds(launch: Callable[[], Any]) -> float:
        def twenty() -> None:
            for _ in range(20):
                launch()
            torch.cuda.synchronize()

        return _median_seconds(twenty) / 20

    with launching(device) as stream:
        records = upload(plan.tiles, device), upload(plan.masks, device)
        arguments = view(words), *records, view(noise), view(images), stream
        render = 7 * images.numel() / 3 / seconds(lambda: gpu.render(*arguments, camera=False))
    copy = 2 * words.nbytes / seconds(lambda: spare.copy_(words))  # A copy reads and writes.
    return {"render_gb_per_s": render / 1e9, "copy_gb_per_s": copy / 1e9, "share": render / copy}


def time_parts(dataset: Dataset, device: str) -> dict[str, float]:
    figures = {f"plans_per_second_at_{boxes}_boxes": planning_rate(boxes) for boxes in (50, 500)}
    figures |= bboxcut_times(dataset.samples[0])
    next(iter(Loader(dataset, None, device=device)))  # Compiles the kernels, if need be.
    figures["first_batch_seconds"] = first_batch_seconds(dataset, device)
    for count in (len(dataset), 10 * len(dataset)):
        figures |= growth(dataset, count, device)
    if device == "cuda":
        figures |= {f"gpu_{name}": value for name, value in gpu_render_share().items()}
    return figures
