"""The DALI path: one graph reads, decodes and runs our kernels, on the GPU or the CPU.

An iteration decodes the images that its batch is the first to need, so their number varies. The
operator stores them, renders straight into the batch's own tensor and hands that over beside the
graph: an operator's output would be copied into DALI's buffers, and out of them again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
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

_Feed = tuple[list[np.ndarray], list[np.ndarray]]
"""Files' bytes, and beside each the number of its turn."""


class _Turn(NamedTuple):
    step: Step
    for_dali: list[int]
    others: list[int]
    """Positions that come from the cache, or from `read_image`."""


def positions_ahead(batch_size: int, threads: int) -> int:
    return batch_size


def define_graph(
    source: Iterator[_Feed],
    operator: Callable[[Any, Any], Any],
    *,
    on_gpu: bool,
    decodes: bool,
    **options: Any,
) -> Pipeline:
    """With nothing to decode the decoder is left out, since starting nvJPEG takes a while."""
    pipeline = Pipeline(prefetch_queue_depth=2, exec_dynamic=True, **options)
    with pipeline:
        data, turn = fn.external_source(source, 2, dtype=[DALIDataType.UINT8, DALIDataType.INT64])
        if decodes:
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

    def __init__(self, epoch: Epoch, pool: ThreadPoolExecutor) -> None:
        self.epoch, self.pool = epoch, pool
        self.turns: dict[int, _Turn] = {}
        self.results: dict[int, Batch | Exception] = {}

    def source(self) -> Iterator[_Feed]:
        epoch = self.epoch
        admitted = epoch.steps[0].reach.start
        for number, step in enumerate(epoch.steps):
            missing = epoch.missing(range(admitted, step.reach.stop))
            admitted = step.reach.stop
            wanted = [at for at in missing if not epoch.is_cached(at)]
            files = zip(wanted, self.pool.map(_encoded, map(epoch.path, wanted)), strict=True)
            encoded = {at: data for at, data in files if data is not None}
            others = [at for at in missing if at not in encoded]
            self.turns[number] = _Turn(step, list(encoded), others)
            feed = list(encoded.values()) or [_PLACEHOLDER]
            yield feed, [np.array([number], np.int64)] * len(feed)

    def operator(self, images: list[Tensor], numbers: list[Tensor]) -> list[Tensor]:
        number = int(numbers[0])
        try:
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


def batches(epoch: Epoch, batch_size: int, threads: int) -> Iterator[Batch]:
    pool = ThreadPoolExecutor(threads, "wheatedge-loader", epoch.backend.start_thread)
    work = _Work(epoch, pool)
    pipeline = define_graph(
        work.source(),
        partial(torch_operator, work.operator),
        on_gpu=epoch.backend.gpu is not None,
        decodes=not all(map(epoch.is_cached, range(len(epoch.order)))),
        batch_size=batch_size + WINDOW,
        num_threads=threads,
        device_id=epoch.backend.gpu,
    )
    try:
        for number in range(len(epoch.steps)):
            try:
                pipeline.run()
            except RuntimeError:
                # DALI does not name the file that it could not decode; our own decoder does.
                for turn in list(work.turns.values()):
                    for position in turn.for_dali:
                        read_image(epoch.path(position))
                raise
            result = work.results.pop(number)
            if isinstance(result, Exception):
                raise result
            yield result
    finally:
        del pipeline  # Waits for the operator, which may still need the pool.
        pool.shutdown(wait=False)
