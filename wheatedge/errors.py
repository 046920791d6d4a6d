"""The one exception that users see, and its wording for a missing optional package."""

from collections.abc import Iterator
from contextlib import contextmanager

_MODULES_OF_EXTRA = {
    "train": "filelock huggingface_hub lightning numba onnxscript psutil safetensors scipy "
    "tensorboard timm torch torchvision",
    "baselines": "transformers",
    "heic": "pillow_heif",
    "geo": "pyogrio rasterio shapely",
    "dali": "nvidia",
    "pycuda": "cuda pycuda",
    "tensorrt": "tensorrt",
    "tensorrt-rtx": "tensorrt_rtx",
    "peers": "sahi ultralytics",
}


class WheatedgeError(Exception):
    """A fault that the user can mend. Its message is one sentence that says how."""


@contextmanager
def explain_missing_extra() -> Iterator[None]:
    """Turn the failed import of an optional package into advice on the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((e for e, names in _MODULES_OF_EXTRA.items() if module in names.split()), None)
        if extra is None:
            raise
        raise WheatedgeError(
            f"This needs {error.name}, which is not installed: "
            f'run pip install ".[{extra}]" in the wheatedge folder.'
        ) from error
