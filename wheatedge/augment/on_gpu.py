"""Launching the CUDA kernels on torch's memory and torch's current stream.

torch owns all memory: its allocator reuses blocks, where freeing one of Numba's stalls the GPU.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wheatedge.kernels import gpu
from wheatedge.kernels.gpu import cuda
from wheatedge.system.device import extra_for_gpu

# Numba fails if two threads are the first to launch a kernel at once.
_ONE_LAUNCHER = threading.Lock()


def kernels_can_run() -> bool:
    return bool(cuda.is_available())


def how_to_get_kernels() -> str:
    return f'Numba cannot use this GPU: run pip install ".[{extra_for_gpu("dali")}]".'


@contextmanager
def launching(device: torch.device) -> Iterator[Any]:
    """Yield Numba's name for torch's current stream on `device`."""
    handle = torch.cuda.current_stream(device).cuda_stream
    with _ONE_LAUNCHER, cuda.gpus[device.index]:
        gpu.prepare_numba()
        yield cuda.external_stream(handle) if handle else 0


def view(tensor: Tensor) -> Any:
    return cuda.as_cuda_array(tensor, sync=False)


def upload(records: np.ndarray, device: torch.device) -> Any:
    """Records on the device. An empty array has no address, so it becomes one blank record."""
    filled = records if len(records) else np.zeros(1, records.dtype)
    return view(torch.from_numpy(filled.view(np.uint8)).to(device)).view(records.dtype)


def write_dominant_colours(image: Tensor, header: Tensor, stream: Any) -> None:
    counts = torch.zeros((3, 256), dtype=torch.int32, device=image.device)
    gpu.dominant_colours(view(image), view(counts), view(header), stream)


def masked_copy(image: Tensor, masks: np.ndarray) -> Tensor:
    """A copy of a CUDA image (height, width, 3) with these `MASK` records painted on."""
    copy = image.clone(memory_format=torch.contiguous_format)
    if len(masks):
        header = torch.empty(2, dtype=torch.int32, device=image.device)
        with launching(image.device) as stream:
            write_dominant_colours(copy, header, stream)
            gpu.paint(view(copy), upload(masks, image.device), view(header), stream)
    return copy
