"""The DALI path: one graph reads, decodes and runs our kernels, on the GPU or the CPU.

An iteration decodes the images that its batch is the first to need, so their number varies. The
operator stores them, renders straight into the batch's own tensor and hands that over beside the
graph: an operator's output would be copied into DALI's buffers, and out of them again.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from nvidia.dali import Pipeline, fn
from nvidia.dali.types import DALIDataType
from torch import Tensor

from wheatedge.augment.dali import torch_operator
from wheatedge.augment.plan import WINDOW
from wheatedge.data import jpeg
from wheatedge.data.header import open_image, read_header
from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.loader.batch import Batch
from wheatedge.loader.epoch import Epoch, Step

_PLACEHOLDER = cv2.imencode(".png", np.zeros((1, 1, 3), np.uint8))[1].ravel()
"""DALI has no empty batches."""
_PNG_DEPTH_BYTE = 24
_DEPTH = 2

_Feed = tuple[list[np.ndarray], list[np.ndarray]]
"""Files' bytes, and beside each the number of its turn."""


class _Turn(NamedTuple):
    step: Step
    for_dali: list[int]
    others: list[int]
    """Positions that come from the cache, or from `read_image`."""


def define_graph(
    source: Callable[[], _Feed], operator: Callable[..., Any], *, on_gpu: bool, **options: Any
) -> Pipeline:
    pipeline = Pipeline(prefetch_queue_depth=_DEPTH, exec_dynamic=True, **options)
    with pipeline:
        data, turn = fn.external_source(source, 2, dtype=[DALIDataType.UINT8, DALIDataType.INT64])
        device = "mixed" if on_gpu else "cpu"
        data = fn.decoders.image(data, device=device, jpeg_fancy_upsampling=True)
        pipeline.set_outputs(operator(data.gpu(), turn.gpu()) if on_gpu else operator(data, turn))
    return pipeline


def _encoded(path: Path) -> np.ndarray | None:
    """The bytes of a file that DALI reads just as we do."""
    with suppress(OSError, WheatedgeError):  # `read_image` will say why, when the batch is due.
        status = path.stat()
        if _is_plain(path, status.st_size, status.st_mtime_ns):
            return np.fromfile(path, np.uint8)
    return None


@cache
def _is_plain(path: Path, *version: int) -> bool:
    """Whether it is a whole, upright, opaque, 8-bit colour JPEG or PNG. Each is checked once."""
    header = read_header(path)
    with open_image(path) as (image, file):
        if not header.ends_properly or header.orientation != 1 or image.mode != "RGB":
            return False
        file.seek(0)
        if image.format == "PNG":
            return file.read(32)[_PNG_DEPTH_BYTE] == 8 and "transparency" not in image.info
        # DALI's decoders make up the pixels of a damaged JPEG, and say nothing.
        return image.format == "JPEG" and jpeg.is_clean(file.read())


class _Work:
    """The graph's source and its operator, which finds its turn by number.

    Order would not do: DALI skips the operator for a batch that it cannot decode, and goes on.
    """

    def __init__(self) -> None:
        self._rendering = threading.Lock()
        self.turns: dict[int, _Turn] = {}
        self.results: dict[int, Batch | Exception] = {}

    def begin(self, epoch: Epoch, pool: ThreadPoolExecutor) -> None:
        self.epoch, self.pool, self._feeds = epoch, pool, self._read()

    def end(self) -> None:
        """Once this returns, what is still in the pipeline writes nothing."""
        with self._rendering:
            self.turns.clear()
            del self.epoch, self._feeds

    def source(self) -> _Feed:
        return next(self._feeds)

    def _read(self) -> Iterator[_Feed]:
        epoch = self.epoch
        admitted = epoch.steps[0].reach.start
        for number, step in enumerate(epoch.steps):
            missing = epoch.missing(range(admitted, step.reach.stop))
            admitted = step.reach.stop
            wanted = [at for at in missing if epoch.is_decoded_whole(at)]
            files = zip(wanted, self.pool.map(_encoded, map(epoch.path, wanted)), strict=True)
            encoded = {at: data for at, data in files if data is not None}
            others = [at for at in missing if at not in encoded]
            self.turns[number] = _Turn(step, list(encoded), others)
            feed = list(encoded.values()) or [_PLACEHOLDER]
            yield feed, [np.array([number], np.int64)] * len(feed)

    def operator(self, images: list[Tensor], numbers: list[Tensor]) -> list[Tensor]:
        number = int(numbers[0])
        try:
            with self._rendering:
                self.results[number] = self._render(self.turns.pop(number), images)
        except Exception as error:  # DALI would replace it with an error of its own.
            self.results[number] = error
        return numbers

    def _render(self, turn: _Turn, images: list[Tensor]) -> Batch:
        epoch, on_gpu = self.epoch, self.epoch.backend.gpu is not None
        others = self.pool.map(epoch.admit, turn.others)
        # A GPU's work stays in this thread, and so on DALI's stream.
        spread: Any = map if on_gpu else self.pool.map
        decoded = images if on_gpu else [image.numpy() for image in images]
        deque(spread(epoch.admit, turn.for_dali, decoded), maxlen=0)
        deque(others, maxlen=0)
        return list(spread(lambda job: job(), epoch.jobs(turn.step)))[-1]


class Graph:
    """A pipeline that serves one pass after another, since starting nvJPEG takes a while."""

    def __init__(self, gpu: int | None, batch_size: int, threads: int) -> None:
        self._threads, self._work, self._process = threads, _Work(), os.getpid()
        self._pipeline = define_graph(
            self._work.source,
            partial(torch_operator, self._work.operator),
            on_gpu=gpu is not None,
            batch_size=batch_size + WINDOW,
            num_threads=threads,
            device_id=gpu,
        )

    def batches(self, epoch: Epoch, when_idle: Callable[["Graph"], object]) -> Iterator[Batch]:
        """A pass that fails or is left early has work in the pipeline, and is the graph's last."""
        pool = ThreadPoolExecutor(self._threads, "wheatedge-loader", epoch.backend.start_thread)
        # DALI calls its source, which reads the files, on the thread that asks for a batch.
        driver = ThreadPoolExecutor(1, "wheatedge-loader-dali", epoch.backend.start_thread)
        self._work.begin(epoch, pool)
        runs = (driver.submit(self._run, number) for number in range(len(epoch.steps)))
        try:
            queued = deque(islice(runs, _DEPTH))
            while len(queued) > 1:
                yield queued.popleft().result()
                queued.extend(islice(runs, 1))
            last = queued.pop().result()
        finally:
            if os.getpid() == self._process:  # A forked child would wait for threads that it lacks.
                driver.shutdown(cancel_futures=True)
                self._work.end()
                pool.shutdown(wait=False)
        self._pipeline.reset()
        when_idle(self)  # Before the last batch, since a caller may not ask again.
        yield last

    def _run(self, number: int) -> Batch:
        try:
            self._pipeline.run()
        except RuntimeError:
            # DALI does not name the file that it could not decode; our own decoder does.
            for turn in list(self._work.turns.values()):
                for position in turn.for_dali:
                    read_image(self._work.epoch.path(position))
            raise
        result = self._work.results.pop(number)
        if isinstance(result, Exception):
            raise result
        return result
