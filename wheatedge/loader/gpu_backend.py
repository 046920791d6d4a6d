"""Rendering on a GPU.

Work goes to the calling thread's current stream, which is the loader's own or DALI's, and each call
waits for it before returning. So no order between streams is needed, and training never waits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wheatedge.augment.levels import Shrink
from wheatedge.augment.on_gpu import launching, upload, view, write_dominant_colours
from wheatedge.augment.plan import Plan
from wheatedge.kernels import gpu
from wheatedge.kernels.records import noise_table
from wheatedge.loader.batch import Batch, assemble


class GpuBackend:
    def __init__(self, device: torch.device) -> None:
        index = torch.cuda.current_device() if device.index is None else device.index
        self.gpu: int | None = index
        self.device = torch.device("cuda", index)
        self._stream = torch.cuda.Stream(self.device)
        self._noise = torch.from_numpy(noise_table()).to(self.device)

    def free_gpu_memory(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0]

    def allocate(self, count: int) -> Tensor:
        words = torch.empty(count, dtype=torch.int32, device=self.device)
        self._wait()  # Work queued on this stream may still use the block that torch gave us.
        return words

    def start_thread(self) -> None:
        torch.cuda.set_device(self.device)
        torch.cuda.set_stream(self._stream)

    def ingest(self, image: np.ndarray | Tensor, words: Tensor, steps: list[Shrink]) -> None:
        image = torch.as_tensor(image, device=self.device).contiguous()
        with launching(self.device) as stream:
            write_dominant_colours(image, words, stream)
            for parent, level in steps:
                if parent is None:
                    source, width = image, image.shape[1]
                else:
                    source = parent.view(words).view(torch.uint8).unflatten(1, (-1, 4))
                    width = parent.width
                gpu.shrink(view(source), width, view(level.view(words)), level.width, stream)
        self._wait()

    def jobs(self, words: Any, plan: Plan, size: int) -> list[Callable[[], Batch]]:
        return [partial(self._render, words, plan, size)]

    def hand_over(self, batch: Batch) -> Batch:
        # Once freed, these must not be reused before the caller's stream has finished with them.
        # A batch's boxes are views of one block, and so are its labels.
        for tensor in (batch.images, batch.boxes_xyxy[0], batch.labels[0]):
            tensor.record_stream(torch.cuda.current_stream(self.device))
        return batch

    def _render(self, words: Tensor, plan: Plan, size: int) -> Batch:
        shape = len(plan.samples), size, size, 3
        pixels = torch.empty(shape, dtype=torch.uint8, device=self.device)
        batch = assemble(pixels, plan)
        with launching(self.device) as stream:
            tiles, masks = upload(plan.tiles, self.device), upload(plan.masks, self.device)
            camera = bool(plan.tiles["camera"].any())
            gpu.render(view(words), tiles, masks, view(self._noise), view(pixels), stream, camera)
        self._wait()
        return batch

    def _wait(self) -> None:
        done = torch.cuda.Event(blocking=True)  # A stream's own wait would spin a core.
        done.record(torch.cuda.current_stream(self.device))
        done.synchronize()
