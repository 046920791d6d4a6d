"""Open a model file with the runtime that its suffix calls for."""

from pathlib import Path

from wheatedge.bundled import locate
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.export.runtime.base import Runtime


def require_file(path: Path, *suffixes: str) -> None:
    if not path.is_file():
        raise WheatedgeError(f"There is no model file at {path}.")
    if path.suffix.lower() not in suffixes:
        raise WheatedgeError(f"{path} is not a {' or '.join(suffixes)} file.")
    if path.stat().st_size == 0:
        raise WheatedgeError(f"{path} is empty.")


def open_runtime(path: str | Path, threads: int | None = None) -> Runtime:
    """`threads` bounds ONNX Runtime's; by default it takes every core that the process may use."""
    path = locate(path)
    require_file(path, ".safetensors", ".onnx", ".engine")
    with explain_missing_extra():
        if path.suffix.lower() == ".onnx":
            from wheatedge.export.runtime.onnx_runtime import OnnxRuntime

            return OnnxRuntime(path, threads)
        if path.suffix.lower() == ".engine":
            from wheatedge.export.runtime.tensorrt_runtime import TensorRTRuntime

            return TensorRTRuntime.open(path)

        import torch

        from wheatedge.export.runtime.torch_runtime import TorchRuntime
        from wheatedge.model.file import load_network

        model, info = load_network(path)
        return TorchRuntime(model.to("cuda" if torch.cuda.is_available() else "cpu"), info)
