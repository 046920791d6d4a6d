"""Sharing a processor's cores among photos."""

from pathlib import Path

from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.onnx_runtime import usable_cores
from wheatedge.export.runtime.open import open_runtime


def open_for(photos: int, path: Path) -> Runtime:
    """Given a photo for each core, ONNX Runtime gets through them faster with a core to each."""
    cores = usable_cores()
    if path.suffix.lower() != ".onnx" or photos < cores:
        return open_runtime(path)
    runtime = open_runtime(path, threads=1)
    runtime.lanes = cores
    return runtime
