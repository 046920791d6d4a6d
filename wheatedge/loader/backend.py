"""What the loader needs from the processor that renders, and the choice of one."""

import logging
from collections.abc import Callable
from typing import Any, Protocol

import torch

from wheatedge.augment.levels import Shrink
from wheatedge.augment.plan import Plan
from wheatedge.errors import WheatedgeError
from wheatedge.loader.batch import Batch
from wheatedge.loader.cpu_backend import CpuBackend
from wheatedge.system.device import resolve_device


class Backend(Protocol):
    device: torch.device
    """Where the batches end up."""
    gpu: int | None
    """The GPU that renders, if one does."""

    def free_gpu_memory(self) -> int: ...

    def allocate(self, count: int) -> Any:
        """Words that the kernels can read."""

    def start_thread(self) -> None:
        """Prepare the calling thread to run `ingest` and the jobs."""

    def ingest(self, image: Any, words: Any, steps: list[Shrink]) -> None:
        """Write a decoded image's header and levels to its own `words`."""

    def jobs(self, words: Any, plan: Plan, size: int) -> list[Callable[[], Batch]]:
        """Calls that together render a batch, in any order or at once. Each returns that batch."""

    def hand_over(self, batch: Batch) -> Batch:
        """Make a rendered batch safe for the calling thread to use."""


def open_backend(device: torch.device | str | None) -> Backend:
    """Render on the GPU if Numba can; otherwise on the CPU, and copy the batches to `device`."""
    try:
        device = torch.device(device or resolve_device())
    except RuntimeError as error:
        raise WheatedgeError(f"{device!r} is not a device: try cpu or cuda.") from error
    if device.type != "cuda":
        return CpuBackend(device)
    if (device.index or 0) >= torch.cuda.device_count():
        raise WheatedgeError(f"There is no GPU {device} on this machine: use the cpu device.")
    from wheatedge.augment.on_gpu import how_to_get_kernels, kernels_can_run
    from wheatedge.loader.gpu_backend import GpuBackend

    if kernels_can_run():
        return GpuBackend(device)
    logging.getLogger(__name__).warning(f"Images are augmented on the CPU. {how_to_get_kernels()}")
    return CpuBackend(device)
