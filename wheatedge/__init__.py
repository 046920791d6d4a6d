"""Wheat-head detection from labelled photos to a field device."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Imported on first use: a field device has no torch, and `--help` must be instant.
_MODULE_OF = {
    "Batch": "loader.batch",
    "Dataset": "data.dataset",
    "Detections": "detections",
    "Detector": "inference.detector",
    "Loader": "loader.loader",
    "Recipe": "augment.recipe",
    "VideoCounter": "video.counter",
    "WheatedgeError": "errors",
    "bboxcut": "augment.bboxcut",
    "calibrate": "export.calibrate",
    "count": "field.count",
    "evaluate": "evaluation.evaluate",
    "load_dataset": "data.load",
    "run_study": "studies.run",
    "train": "training.train",
}

if TYPE_CHECKING:
    from wheatedge.augment.bboxcut import bboxcut as bboxcut
    from wheatedge.augment.recipe import Recipe as Recipe
    from wheatedge.data.dataset import Dataset as Dataset
    from wheatedge.data.load import load_dataset as load_dataset
    from wheatedge.detections import Detections as Detections
    from wheatedge.errors import WheatedgeError as WheatedgeError
    from wheatedge.evaluation.evaluate import evaluate as evaluate
    from wheatedge.export.calibrate import calibrate as calibrate
    from wheatedge.field.count import count as count
    from wheatedge.inference.detector import Detector as Detector
    from wheatedge.loader.batch import Batch as Batch
    from wheatedge.loader.loader import Loader as Loader
    from wheatedge.studies.run import run_study as run_study
    from wheatedge.training.train import train as train
    from wheatedge.video.counter import VideoCounter as VideoCounter
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'wheatedge' has no attribute {name!r}")
        from wheatedge.errors import explain_missing_extra

        with explain_missing_extra():
            return getattr(import_module(f"wheatedge.{_MODULE_OF[name]}"), name)

    def __dir__():
        return __all__
