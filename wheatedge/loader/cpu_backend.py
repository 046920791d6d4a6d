"""Rendering on the CPU."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from wheatedge.augment.levels import PAGE_WORDS, Shrink
from wheatedge.augment.plan import Plan
from wheatedge.kernels import cpu_image, cpu_render, cpu_shrink
from wheatedge.kernels.records import noise_table
from wheatedge.loader.batch import Batch, assemble

_JOB_PIXELS = 1_500_000
"""Enough work to hide the cost of handing a job to a thread."""
_SPARE_BUFFERS = 4


def aligned_words(count: int) -> NDArray[np.int32]:
    words = np.empty(count + PAGE_WORDS, np.int32)
    return words[-words.ctypes.data // 4 % PAGE_WORDS :][:count]


class CpuBackend:
    gpu: int | None = None

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._spare: deque[NDArray[np.uint8]] = deque(maxlen=_SPARE_BUFFERS)

    def free_gpu_memory(self) -> int:
        return 0

    def allocate(self, count: int) -> NDArray[np.int32]:
        return aligned_words(count)

    def start_thread(self) -> None:
        pass

    def ingest(self, image: np.ndarray, words: NDArray[np.int32], steps: list[Shrink]) -> None:
        image = np.require(image, requirements=["C", "W"])
        cpu_image.dominant_colours(cpu_image.histograms(image), words)
        for parent, level in steps:
            if parent is None:
                source, width = image, image.shape[1]
            else:
                source, width = parent.view(words)[..., None].view(np.uint8), parent.width
            cpu_shrink.shrink(source, width, level.view(words), level.width)

    def jobs(self, words: NDArray[np.int32], plan: Plan, size: int) -> list[Callable[[], Batch]]:
        pixels = self._borrow(len(plan.samples), size)
        batch = assemble(torch.from_numpy(pixels), plan)

        def render(tiles: np.ndarray) -> Batch:
            cpu_render.render(words, tiles, plan.masks, noise_table(), pixels)
            return batch

        parts = min(-(-len(pixels) * size**2 // _JOB_PIXELS), len(pixels))
        cuts = [len(plan.tiles) * part // parts for part in range(parts + 1)]
        return [partial(render, plan.tiles[start:end]) for start, end in pairwise(cuts)]

    def hand_over(self, batch: Batch) -> Batch:
        if self.device.type == "cpu":
            return batch
        return batch._replace(
            images=batch.images.to(self.device),
            boxes_xyxy=[boxes.to(self.device) for boxes in batch.boxes_xyxy],
            labels=[labels.to(self.device) for labels in batch.labels],
        )

    def _borrow(self, images: int, size: int) -> NDArray[np.uint8]:
        """Memory for a batch, reused once its last view is gone: fresh pages cost a fault each."""
        count = images * size * size * 3
        buffer = self._spare.pop() if self._spare else None
        if buffer is None or len(buffer) < count:
            buffer = np.empty(count, np.uint8)
        pixels = buffer[:count].reshape(images, size, size, 3)
        # The batch's tensor keeps this very object alive, and every view keeps that tensor.
        weakref.finalize(pixels, self._spare.append, buffer)
        return pixels
