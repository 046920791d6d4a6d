"""ONNX files, run on the CPU by ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import INPUT_NAME, RawOutputs, check_images
from wheatedge.model_info import METADATA_KEY, ModelInfo

TARGET_KEY = f"{METADATA_KEY}.target"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def open_session(
    model: Path | bytes, threads: int | None = None, as_written: bool = False
) -> onnxruntime.InferenceSession:
    """Open any ONNX model, ours or not, from its path or its bytes.

    `as_written` runs its nodes unfused and in their own order.
    """
    options = onnxruntime.SessionOptions()
    # Left to itself, ONNX Runtime counts the host's cores and ignores `taskset` and containers.
    options.intra_op_num_threads = threads or usable_cores()
    # Workers that spin between runs would take the cores from the threads that decode photos.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions share no narrower base class.
        name = model if isinstance(model, Path) else "The graph"
        reason = str(error).splitlines()[0].rpartition(" : ")[2].rstrip(".")
        raise WheatedgeError(f"{name} is not an ONNX model that can be run: {reason}.") from error


class OnnxRuntime:
    lanes = batch_size = 1

    def __init__(self, model: Path | bytes, threads: int | None = None) -> None:
        self._session = open_session(model, threads)
        metadata = self._session.get_modelmeta().custom_metadata_map
        path = model if isinstance(model, Path) else Path("model.onnx")
        self.info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
        if self.info.precision == "int8" and metadata.get(TARGET_KEY) == "tensorrt":
            # Its 8-bit weights overflow the integer kernels of many x86 processors.
            self._session = open_session(model, threads, as_written=True)

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        check_images(images, self.info)
        return RawOutputs(*self._session.run(RawOutputs._fields, {INPUT_NAME: images}))

    def close(self) -> None:
        vars(self).pop("_session", None)
