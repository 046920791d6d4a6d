"""ONNX files, run by ONNX Runtime on the CPU, or on a GPU if its GPU build is installed."""

import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import GPU_BATCH, INPUT_NAME, RawOutputs, Runtime, check_images
from wheatedge.export.runtime.probe import Probe
from wheatedge.export.runtime.yolo import YoloRuntime, is_from_ultralytics
from wheatedge.model_info import METADATA_KEY, ModelInfo, check_seal
from wheatedge.system.device import GpuUnusableError, gpu_index
from wheatedge.system.limits import usable_cores
from wheatedge.system.machine import command_for_all_cores

TARGET_KEY, PROBE_KEY = f"{METADATA_KEY}.target", f"{METADATA_KEY}.probe"
_CUDA = "CUDAExecutionProvider"
_MOST_RUNS = 4
"""Each run at once holds a photo and the network's tensors, so more cores share these few."""


@cache
def load_onnxruntime() -> Any:
    """Many versions abort the process on an Arm board with cores offline, so try it in another."""
    if command := command_for_all_cores():
        trial = (
            "import onnxruntime, onnxruntime.datasets as examples;"
            "onnxruntime.InferenceSession(examples.get_example('sigmoid.onnx'))"
        )
        if subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode < 0:
            raise WheatedgeError(
                "This needs ONNX Runtime, which crashes while some cores are offline: choose a "
                f"power mode that uses them all, with `{command}`. An engine counts in any mode."
            )
    import onnxruntime

    return onnxruntime


def open_session(
    model: Path | bytes, threads: int | None = None, as_written: bool = False, device: str = "cpu"
) -> Any:
    """Open any ONNX model, ours or not, from its path or its bytes.

    `as_written` runs its nodes unfused and in their own order.
    """
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    # Left to itself, ONNX Runtime counts the host's cores and ignores `taskset` and containers.
    options.intra_op_num_threads = threads or usable_cores()
    # Workers that spin between runs would take the cores from the threads that decode photos.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level = 4
    providers = [_cuda_provider(device)] if device != "cpu" else []
    try:
        session = onnxruntime.InferenceSession(
            model, options, [*providers, "CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its exceptions share no narrower base class.
        name = model if isinstance(model, Path) else "The graph"
        reason = str(error).splitlines()[0].rpartition(" : ")[2].rstrip(".")
        if providers:
            raise GpuUnusableError(f"ONNX Runtime could not load the model: {reason}") from error
        raise WheatedgeError(f"{name} is not an ONNX model that can be run: {reason}.") from error
    # It takes the CPU, and raises nothing, when CUDA fails to load or a later run fails.
    if providers and _CUDA not in session.get_providers():
        raise GpuUnusableError("onnxruntime-gpu could not load the CUDA and cuDNN that it needs")
    session.disable_fallback()
    return session


def _cuda_provider(device: str) -> tuple[str, dict[str, Any]]:
    onnxruntime = load_onnxruntime()
    if _CUDA not in onnxruntime.get_available_providers():
        raise GpuUnusableError(
            "an ONNX file needs onnxruntime-gpu installed in place of onnxruntime"
        )
    if hasattr(onnxruntime, "preload_dlls"):  # From 1.21, it finds CUDA libraries that pip brought.
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
    # The default search times every algorithm anew for each size of batch.
    return _CUDA, {"device_id": gpu_index(device), "cudnn_conv_algo_search": "HEURISTIC"}


def open_onnx(
    model: Path | bytes, threads: int | None = None, photos: int = 1, device: str = "cpu"
) -> Runtime:
    """Our own model, or one exported by Ultralytics. The options are those of `open_runtime`."""
    # Given a photo for each core, a CPU gets through them faster with one core to each.
    cores = usable_cores()
    concurrency = min(cores, _MOST_RUNS)
    if device == "cpu" and threads is None and photos >= concurrency:
        threads = cores - concurrency + 1  # Each caller works beside the session's shared threads.
    else:
        concurrency = 1
    try:
        session = open_session(model, threads, device=device)
    except WheatedgeError:
        # Version 1.23, the last for JetPack 6, fuses TensorRT's INT8 form into an invalid graph.
        session = open_session(model, threads, as_written=True, device=device)
    metadata = session.get_modelmeta().custom_metadata_map
    path = model if isinstance(model, Path) else Path("model.onnx")
    if METADATA_KEY not in metadata and is_from_ultralytics(metadata):
        return YoloRuntime(session, path, device, concurrency)
    info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
    if info.precision == "int8" and device != "cpu":
        # Its CUDA kernels lack integer convolutions, which would run on the CPU unannounced.
        raise GpuUnusableError("an INT8 model runs on a GPU only as a TensorRT engine")
    # Fused, TensorRT's 8-bit weights overflow the integer kernels of many x86 processors.
    as_written = info.precision == "int8" and metadata.get(TARGET_KEY) == "tensorrt"
    if as_written or (info.precision == "fp16" and device == "cpu"):
        session = open_session(_without_halves(model), threads, as_written)
    runtime = OnnxRuntime(session, info, device, concurrency)
    if isinstance(model, Path) and not check_seal(path, metadata[METADATA_KEY]):
        probe = Probe.from_json(metadata.get(PROBE_KEY), path)
        if fault := probe_fault(probe, runtime, path):
            raise WheatedgeError(
                f"{path} is damaged: on its probe image, {fault}; copy or export it again."
            )
    return runtime


def probe_fault(probe: Probe, runtime: Runtime, path: Path) -> str | None:
    """The probe of an INT8 file of format 1 may have been recorded with FP16 truncated."""
    fault = probe.fault(runtime)
    if fault and runtime.info.precision == "int8":
        with_halves = OnnxRuntime(open_session(path, as_written=True), runtime.info, "cpu", 1)
        return probe.fault(with_halves) and fault
    return fault


def _without_halves(model: Path | bytes) -> bytes:
    """The graph with FP32 in place of FP16, which every CPU and version computes alike.

    Arm's kernels sum in FP16, and version 1.23 quantises FP16 by truncating it.
    """
    import onnx

    proto = onnx.load_from_string(model.read_bytes() if isinstance(model, Path) else model)
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for node in proto.graph.node:
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT16:
                attribute.i = onnx.TensorProto.FLOAT
    return proto.SerializeToString()


class OnnxRuntime:
    def __init__(self, session: Any, info: ModelInfo, device: str, concurrency: int) -> None:
        self._session, self.info, self.device, self.concurrency = session, info, device, concurrency
        self.batch_size = 1 if device == "cpu" else GPU_BATCH

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        check_images(images, self.info)
        return RawOutputs(*self._session.run(RawOutputs._fields, {INPUT_NAME: images}))

    def close(self) -> None:
        vars(self).pop("_session", None)
