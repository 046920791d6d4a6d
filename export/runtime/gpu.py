"""The GPU and the TensorRT that an engine needs."""

from collections import deque
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from wheatedge.errors import WheatedgeError
from wheatedge.system.device import Gpu, extra_for_gpu, find_gpu, parse_device

_OLDEST_TENSORRT = (10, 3)


def require_gpu() -> Gpu:
    gpu = find_gpu()
    if gpu is None:
        raise WheatedgeError(
            "An engine runs only on an NVIDIA GPU, and none was found: use the .onnx file here."
        )
    return gpu


def check_engine_device(asked: object) -> None:
    if parse_device(asked) not in ("auto", "cuda", "cuda:0"):
        raise WheatedgeError(
            f"An engine runs on the first visible GPU, not on {asked}: use the .onnx file on a "
            "CPU, or choose a GPU with CUDA_VISIBLE_DEVICES."
        )


class TensorRT:
    """`tensorrt` or `tensorrt_rtx`, which share their calls, with a logger that keeps errors."""

    def __init__(self, module: str) -> None:
        self.api: Any = import_module(module)
        self.is_rtx = module == "tensorrt_rtx"
        self.name = f"{module.replace('_', '-')} {self.api.__version__}"
        version = tuple(map(int, self.api.__version__.split(".")[:2]))
        if not self.is_rtx and version < _OLDEST_TENSORRT:
            raise WheatedgeError(f"{self.name} is too old: 10.3 (JetPack 6.1) or later is needed.")
        errors = self._errors = deque[str](maxlen=100)
        base = self.api.ILogger

        class Logger(base):  # type: ignore[valid-type, misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(base.Severity.ERROR):
                    errors.append(" ".join(message.split()))

        self.logger = Logger()
        if not self.is_rtx:  # Other people's engines may use them, for NMS.
            self.api.init_libnvinfer_plugins(self.logger, "")

    def start(self, part: str) -> Any:
        """A `Builder` or a `Runtime`."""
        self.forget_errors()
        try:
            return getattr(self.api, part)(self.logger)
        except TypeError as error:  # All that its bindings say when CUDA does not start.
            raise WheatedgeError(
                f"{self.failure('start')} If it is built for a newer CUDA than the driver runs, "
                f'install ".[{extra_for_gpu("tensorrt")}]" in a new environment.'
            ) from error

    def forget_errors(self) -> None:
        self._errors.clear()

    def failure(self, what: str) -> WheatedgeError:
        """TensorRT's calls return False or None, and tell only the logger why."""
        reason = self._errors[0].rstrip(".") if self._errors else "it gave no reason"
        self.forget_errors()
        return WheatedgeError(f"{self.name} could not {what}: {reason}.")


@cache
def find_tensorrt() -> TensorRT:
    """`tensorrt` where there is a GPU; otherwise `tensorrt-rtx`, which can build without one."""
    if find_gpu() and find_spec("tensorrt"):
        return TensorRT("tensorrt")
    if find_spec("tensorrt_rtx"):
        return TensorRT("tensorrt_rtx")
    if find_gpu():
        raise WheatedgeError(
            "TensorRT is not installed: on a Jetson, make the virtual environment with "
            f'--system-site-packages; elsewhere run pip install ".[{extra_for_gpu("tensorrt")}]".'
        )
    raise WheatedgeError(
        "No NVIDIA GPU was found: run the .onnx file on the CPU, or build without a GPU "
        'after pip install ".[tensorrt-rtx]".'
    )
