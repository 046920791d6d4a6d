"""Wheat-head detection from labelled photos to a field device."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: a field device has no torch, and `--help` must be instant.
_MODULE_OF = {
    "Batch": "wheatedge.loader.batch",
    "Dataset": "wheatedge.data.dataset",
    "Detections": "wheatedge.detections",
    "Detector": "wheatedge.inference.detector",
    "Loader": "wheatedge.loader.loader",
    "Recipe": "wheatedge.augment.recipe",
    "WheatedgeError": "wheatedge.errors",
    "bboxcut": "wheatedge.augment.bboxcut",
    "load_dataset": "wheatedge.data.load",
    "run_study": "wheatedge.studies.run",
    "train": "wheatedge.training.train",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'wheatedge' has no attribute {name!r}")
    from wheatedge.errors import explain_missing_extra

    with explain_missing_extra():
        return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
