"""Open a model file with the runtime that its suffix and the device call for."""

import os
from pathlib import Path

from wheatedge.bundled import locate, locate_for
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.gpu import check_engine_device
from wheatedge.system.device import open_on, resolve_device


def require_file(path: Path, *suffixes: str) -> None:
    if not path.is_file():
        raise WheatedgeError(f"There is no model file at {path}.")
    if path.suffix.lower() not in suffixes:
        raise WheatedgeError(f"{path} is not a {' or '.join(suffixes)} file.")
    if path.stat().st_size == 0:
        raise WheatedgeError(f"{path} is empty.")


def open_runtime(
    model: str | os.PathLike[str],
    threads: int | None = None,
    device: object = "auto",
    photos: int = 1,
) -> Runtime:
    """`device` is auto, cpu, cuda or cuda:N; only auto may take the CPU in place of a GPU.

    `threads` bounds ONNX Runtime's; by default it takes every core that the process may use.
    `photos` is how many are about to be run together from several threads, and changes only speed.
    """
    path = locate(model)
    require_file(path, ".safetensors", ".onnx", ".engine")
    with explain_missing_extra():
        if path.suffix.lower() == ".onnx":
            from wheatedge.export.runtime.onnx_runtime import open_onnx

            return open_on(device, lambda on: open_onnx(locate_for(model, on), threads, photos, on))
        if path.suffix.lower() == ".engine":
            from wheatedge.export.runtime.tensorrt_runtime import TensorRTRuntime

            check_engine_device(device)
            return TensorRTRuntime.open(path)

        from wheatedge.export.runtime.torch_runtime import TorchRuntime
        from wheatedge.model.file import load_network

        device = resolve_device(device)
        network, info = load_network(path)
        return TorchRuntime(network.to(device), info)
