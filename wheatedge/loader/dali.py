"""The DALI path: one graph reads, decodes and runs our kernels, on the GPU or the CPU.

An iteration decodes the images that its batch is the first to need, so their number varies. The
operator stores them, renders straight into the batch's own tensor and hands that over beside the
graph: an operator's output would be copied into DALI's buffers, and out of them again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from nvidia.dali import Pipeline, fn, types
from torch import Tensor

from wheatedge.augment.dali import torch_operator
from wheatedge.augment.plan import WINDOW
from wheatedge.data.header import open_image, read_header
from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.loader.batch import Batch
from wheatedge.loader.epoch import Epoch, Step

_PLACEHOLDER = cv2.imencode(".png", np.zeros((1, 1, 3), np.uint8))[1].ravel()
"""DALI has no empty batches."""
_PNG_DEPTH_BYTE = 24


class _Turn(NamedTuple):
    step: Step
    for_dali: list[int]
    others: list[int]
    """Positions that come from the cache, or from `read_image`."""


def positions_ahead(batch_size: int, threads: int) -> int:
    return batch_size


def define_graph(
    source: Iterator[list[np.ndarray]],
    operator: Callable[[list[Tensor]], list[Tensor]],
    *,
    on_gpu: bool,
    decodes: bool,
    **options: Any,
) -> Pipeline:
    """With nothing to decode the decoder is left out, since starting nvJPEG takes a while."""
    pipeline = Pipeline(prefetch_queue_depth=2, exec_dynamic=True, **options)
    with pipeline:
        data = fn.external_source(source, dtype=types.UINT8)
        if decodes:
            device = "mixed" if on_gpu else "cpu"
            data = fn.decoders.image(data, device=device, jpeg_fancy_upsampling=True)
        pipeline.set_outputs(torch_operator(operator, data.gpu() if on_gpu else data))
    return pipeline


def _encoded(path: Path) -> np.ndarray | None:
    """The bytes of a whole, upright, 8-bit colour JPEG or PNG: what DALI reads just as we do."""
    try:
        header = read_header(path)
        with open_image(path) as (image, file):
            kind = image.format, image.mode
            file.seek(0)
            data = np.frombuffer(file.read(), np.uint8)
    except WheatedgeError:
        return None  # `read_image` will say why, when this image's batch is due.
    png = kind in (("PNG", "RGB"), ("PNG", "RGBA")) and data[_PNG_DEPTH_BYTE] == 8
    plain = header.ends_properly and header.orientation == 1 and (png or kind == ("JPEG", "RGB"))
    return data if plain else None


class _Work:
    """The graph's source and its operator, which meet the same turns in the same order."""

    def __init__(self, epoch: Epoch, pool: ThreadPoolExecutor) -> None:
        self.epoch, self.pool = epoch, pool
        self.turns: deque[_Turn] = deque()
        self.results: deque[Batch | Exception] = deque()

    def source(self) -> Iterator[list[np.ndarray]]:
        epoch = self.epoch
        admitted = epoch.steps[0].reach.start
        for step in epoch.steps:
            missing = epoch.missing(range(admitted, step.reach.stop))
            admitted = step.reach.stop
            files = {at: _encoded(epoch.path(at)) for at in missing if not epoch.is_cached(at)}
            encoded = {at: data for at, data in files.items() if data is not None}
            self.turns.append(_Turn(step, list(encoded), [p for p in missing if p not in encoded]))
            yield list(encoded.values()) or [_PLACEHOLDER]

    def operator(self, images: list[Tensor]) -> list[Tensor]:
        try:
            self.results.append(self._render(self.turns.popleft(), images))
        except Exception as error:  # DALI would replace it with an error of its own.
            self.results.append(error)
        return [images[0].view(-1)[:1]] * len(images)

    def _render(self, turn: _Turn, images: list[Tensor]) -> Batch:
        epoch, on_gpu = self.epoch, self.epoch.backend.gpu is not None
        others = self.pool.map(epoch.admit, turn.others)
        # A GPU's work stays in this thread, and so on DALI's stream.
        spread: Any = map if on_gpu else self.pool.map
        decoded = images if on_gpu else [image.numpy() for image in images]
        deque(spread(epoch.admit, turn.for_dali, decoded), maxlen=0)
        deque(others, maxlen=0)
        return list(spread(lambda job: job(), epoch.jobs(turn.step)))[-1]


def batches(epoch: Epoch, batch_size: int, threads: int) -> Iterator[Batch]:
    pool = ThreadPoolExecutor(threads, "wheatedge-loader", epoch.backend.start_thread)
    work = _Work(epoch, pool)
    pipeline = define_graph(
        work.source(),
        work.operator,
        on_gpu=epoch.backend.gpu is not None,
        decodes=not all(map(epoch.is_cached, range(len(epoch.order)))),
        batch_size=batch_size + WINDOW,
        num_threads=threads,
        device_id=epoch.backend.gpu,
    )
    try:
        for _ in epoch.steps:
            try:
                pipeline.run()
            except RuntimeError:
                # DALI does not name the file that it could not decode; our own decoder does.
                for turn in list(work.turns):
                    for position in turn.for_dali:
                        read_image(epoch.path(position))
                raise
            result = work.results.popleft()
            if isinstance(result, Exception):
                raise result
            yield result
    finally:
        del pipeline  # Waits for the operator, which may still need the pool.
        pool.shutdown(wait=False)
