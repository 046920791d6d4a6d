"""Which GPU this machine has, and what a `device` option means on it."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

from wheatedge.errors import WheatedgeError

_Opened = TypeVar("_Opened")
# Members of CUdevice_attribute in cuda.h.
_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 18, 75, 76
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_OLDEST_FOR_CUDA_13 = (7, 5)


class GpuUnusableError(WheatedgeError):
    """A library cannot use the GPU. The message is the reason, as a clause."""


class Gpu(NamedTuple):
    name: str
    capability: str
    integrated: bool
    """Whether it shares the CPU's memory, as on a Jetson."""
    cuda: int = 13
    """The newest major version of CUDA that both it and its driver run."""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability})"


@cache
def find_gpu(index: int = 0) -> Gpu | None:
    """A visible GPU. The driver is asked directly, so no optional package is needed."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if (status := driver.cuInit(0)) not in (0, _STUB_LIBRARY, _NO_DEVICE):
        report_idle_gpu(f"its driver did not start (CUDA error {status}), and may need a reboot")
    if status or driver.cuDeviceGet(ctypes.byref(device), index):
        return None
    driver.cuDeviceGetName(name, len(name), device)

    def attribute(which: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), which, device)
        return value.value

    major, minor = attribute(_CAPABILITY_MAJOR), attribute(_CAPABILITY_MINOR)
    driver.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    cuda = min(version.value // 1000, 13 if (major, minor) >= _OLDEST_FOR_CUDA_13 else 12)
    return Gpu(name.value.decode(), f"{major}.{minor}", bool(attribute(_INTEGRATED)), cuda)


def extra_for_gpu(name: str) -> str:
    """Of the extras `dali` and `tensorrt`, the form whose libraries this machine can run."""
    gpu = find_gpu()
    return f"{name}-cu12" if gpu and gpu.cuda < 13 else name


def report_idle_gpu(reason: object) -> None:
    logging.getLogger(__name__).warning("The GPU is not used: %s.", reason)


def parse_device(asked: object) -> str:
    """`auto`, `cpu`, `cuda` or `cuda:N`, from text, a torch device, or None for `auto`."""
    device = "auto" if asked is None else str(asked).lower()
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", device):
        raise WheatedgeError(f"The device must be auto, cpu, cuda or cuda:N, not {asked}.")
    return device


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def open_on(asked: object, open_: Callable[[str], _Opened]) -> _Opened:
    """Call `open_` with the device that `asked` stands for: `cpu`, `cuda` or `cuda:N`.

    `open_` raises `GpuUnusableError` if its library cannot use that GPU. Only `auto` then goes on
    with the CPU, and it logs why.
    """
    device = parse_device(asked)
    if device == "cpu" or (device == "auto" and not find_gpu()):
        return open_("cpu")
    try:
        if not find_gpu(gpu_index(device)):
            raise GpuUnusableError(f"no {'such' if find_gpu() else 'NVIDIA'} GPU was found")
        return open_("cuda" if device == "auto" else device)
    except GpuUnusableError as reason:
        if device != "auto":
            raise WheatedgeError(f"The device {device} cannot be used: {reason}.") from reason
        report_idle_gpu(reason)
        return open_("cpu")


def resolve_device(asked: object = "auto") -> str:
    """The device for torch: `cpu`, `cuda` or `cuda:N`. It imports torch only if there is a GPU."""

    def checked(device: str) -> str:
        if device != "cpu":
            import torch

            if not torch.cuda.is_available():
                raise GpuUnusableError(
                    f"torch {torch.__version__} is not built for its driver's version of CUDA; "
                    f'in a new environment, run pip install ".[train,{extra_for_gpu("dali")}]"'
                )
        return device

    return open_on(asked, checked)


def name_device(device: str) -> str:
    """A resolved device as output names it: `the CPU`, or `cuda (NVIDIA L4)`."""
    gpu = device != "cpu" and find_gpu(gpu_index(device))
    return f"{device} ({gpu.name})" if gpu else "the CPU"
