"""The one exception that users see, and its wording for a missing optional package."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRA_OF_MODULE = {
    "filelock": "train",
    "huggingface_hub": "train",
    "lightning": "train",
    "psutil": "train",
    "tensorboard": "train",
    "numba": "train",
    "onnxscript": "train",
    "safetensors": "train",
    "scipy": "train",
    "timm": "train",
    "torch": "train",
    "torchvision": "train",
    "transformers": "baselines",
    "pillow_heif": "heic",
    "pyogrio": "geo",
    "rasterio": "geo",
    "shapely": "geo",
    "nvidia": "dali",
    "cuda": "pycuda",
    "pycuda": "pycuda",
    "tensorrt": "tensorrt",
    "tensorrt_rtx": "tensorrt-rtx",
    "sahi": "peers",
    "ultralytics": "peers",
}


class WheatedgeError(Exception):
    """A fault that the user can mend. Its message is one sentence that says how."""


@contextmanager
def explain_missing_extra() -> Iterator[None]:
    """Turn the failed import of an optional package into advice on the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        raise WheatedgeError(
            f"This needs {error.name}, which is not installed: "
            f'run pip install ".[{extra}]" in the wheatedge folder.'
        ) from error
