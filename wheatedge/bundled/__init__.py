"""The trained model that ships with the package, named `bundled` wherever a model is taken."""

import os
from pathlib import Path

NAME = "bundled"


def locate(model: str | os.PathLike[str], suffix: str = ".onnx") -> Path:
    """The file that `model` names: itself, a run folder's model, or the bundled one in `suffix`."""
    if os.fspath(model) == NAME:
        return Path(__file__).with_name(f"model{suffix}")
    path = Path(model)
    return path / "model.safetensors" if path.is_dir() else path


def locate_for(model: str | os.PathLike[str], device: str) -> Path:
    """The file that runs on `device`. A CPU runs the bundled model twice as fast in INT8."""
    return locate(model, ".int8.onnx" if device == "cpu" else ".onnx")
