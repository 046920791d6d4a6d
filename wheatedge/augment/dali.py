"""Our kernels as operators in a DALI graph."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, ops
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack

from wheatedge.augment.bboxcut import bboxcut


def torch_operator(function: Callable[..., list[Tensor]], *inputs: Any, **options: Any) -> Any:
    """An operator that calls `function` with each input's batch, as tensors on DALI's own buffers.

    On a GPU, DALI's stream is torch's current one during the call. DALI's Numba operator is no use
    here: it takes no batches, and does not know CUDA 13.
    """
    device = inputs[0].device

    def call(*batches: list[Any]) -> list[Any]:
        tensors = [[from_dlpack(capsule) for capsule in batch] for batch in batches]
        with _dali_stream(tensors[0][0].device) if device == "gpu" else nullcontext():
            return [to_dlpack(tensor) for tensor in function(*tensors)]

    return fn.dl_tensor_python_function(
        *inputs,
        function=call,
        device=device,
        batch_processing=True,
        synchronize_stream=False,  # Our work is on its stream. It would wait holding the GIL.
        **options,
    )


def _dali_stream(device: torch.device) -> Any:
    handle = ops.PythonFunction.current_stream().ptr  # type: ignore[attr-defined]
    return torch.cuda.stream(torch.cuda.ExternalStream(handle, device))


def bboxcut_operator(images: Any, boxes: Any, seed: int | None = None, **settings: Any) -> Any:
    """`wheatedge.bboxcut` on decoded HWC images, on the CPU or GPU, and xyxy boxes in pixels."""
    rng = np.random.default_rng(seed)

    def mask(images: list[Tensor], boxes: list[Tensor]) -> list[Tensor]:
        return [bboxcut(*pair, seed=rng, **settings) for pair in zip(images, boxes, strict=True)]

    boxes = boxes.gpu() if images.device == "gpu" else boxes
    return torch_operator(mask, images, boxes, output_layouts="HWC")
