"""Our models and other people's, in any runtime, behind the few calls that timing needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from wheatedge.bench.latency.case import Case
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import INPUT_NAME, Runtime
from wheatedge.export.runtime.gpu import check_engine_device, find_tensorrt, require_gpu
from wheatedge.export.runtime.onnx_runtime import OnnxRuntime, load_onnxruntime, open_session
from wheatedge.export.runtime.open import open_runtime
from wheatedge.export.runtime.tensorrt_runtime import TensorRTRuntime
from wheatedge.system.device import open_on
from wheatedge.system.limits import usable_cores

_NUMPY_NAME = {"float": "float32", "double": "float64"}


@dataclass
class Subject:
    library: str
    inputs: dict[str, np.ndarray]
    call: Callable[[], object]
    """From the inputs in host memory to the outputs in host memory."""
    device: str
    engine: Any = None
    runtime: Runtime | None = None
    """Only our own models have one, since only their pre- and post-processing is known."""
    settings: dict[str, Any] = field(default_factory=dict)

    def time_network(self) -> float:
        """Milliseconds of one run of the network alone."""
        if self.engine:
            with self.engine.lane() as lane:
                return lane.time()
        start = perf_counter()
        self.call()
        return 1000 * (perf_counter() - start)


def open_subject(case: Case, threads: int | None, device: str) -> Subject:
    path = Path(case.path)
    if case.is_ours:
        return _ours(open_runtime(path, threads, device), case.batch, threads)
    if path.suffix.lower() == ".onnx":
        device, session = open_on(device, lambda on: (on, open_session(path, threads, device=on)))
        inputs = {}
        for each in session.get_inputs():
            kind = each.type.removeprefix("tensor(").removesuffix(")")
            shape = closed_shape(each.shape, case.batch, case.size)
            inputs[each.name] = _filled(shape, _NUMPY_NAME.get(kind, kind), case.size)
        return _on_onnx_runtime(inputs, partial(session.run, None, inputs), threads, device)

    check_engine_device(device)
    require_gpu()
    from wheatedge.export.runtime.engine import Engine

    engine = Engine(_without_header(path.read_bytes()))
    inputs = {}
    for name, (smallest, tuned, largest) in engine.shape_ranges.items():
        batch = min(max(case.batch, smallest[0]), largest[0])
        inputs[name] = _filled((batch, *tuned[1:]), engine.input_types[name], case.size)
    return _on_engine(engine, inputs)


def closed_shape(shape: Sequence[object], batch: int, size: int) -> tuple[int, ...]:
    """An open first dimension is the batch, and any other is a side of the image."""
    return tuple(
        side if isinstance(side, int) and side > 0 else size if axis else batch
        for axis, side in enumerate(shape)
    )


def _ours(runtime: Runtime, batch: int, threads: int | None) -> Subject:
    size = runtime.info.input_size
    inputs = {INPUT_NAME: _filled((batch, size, size, 3), np.uint8, size)}
    call = partial(runtime.run, inputs[INPUT_NAME])
    if isinstance(runtime, OnnxRuntime):
        subject = _on_onnx_runtime(inputs, call, threads, runtime.device)
    elif isinstance(runtime, TensorRTRuntime):
        if batch > runtime.record.max_batch:
            raise WheatedgeError(f"The engine was not built with --max-batch {batch} or more.")
        subject = _on_engine(runtime.engine, inputs)
    else:
        import torch

        torch.set_num_threads(threads or torch.get_num_threads())
        subject = Subject(f"torch {torch.__version__}", inputs, call, runtime.device)
        subject.settings["threads"] = torch.get_num_threads()
    subject.runtime = runtime
    return subject


def _on_onnx_runtime(
    inputs: dict[str, np.ndarray], call: Callable[[], object], threads: int | None, device: str
) -> Subject:
    library = f"onnxruntime {load_onnxruntime().__version__}"
    return Subject(library, inputs, call, device, settings={"threads": threads or usable_cores()})


def _on_engine(engine: Any, inputs: dict[str, np.ndarray]) -> Subject:
    def call() -> None:
        with engine.lane() as lane:
            lane.run(inputs)
            settings["cuda_graph"] = lane.replays_graph

    settings = {"mapped_memory": require_gpu().integrated}
    return Subject(find_tensorrt().name, inputs, call, "cuda", engine, settings=settings)


def _filled(shape: tuple[int, ...], dtype: Any, size: int) -> np.ndarray:
    """Random pixels. A wider integer input is taken for the image's size, as in RT-DETR's."""
    values = np.random.default_rng(0).random(shape, np.float32)
    if np.issubdtype(dtype, np.floating):
        return values.astype(dtype)
    return (255 * values if np.dtype(dtype) == np.uint8 else np.full(shape, size)).astype(dtype)


def _without_header(plan: bytes) -> bytes:
    """Ultralytics puts a JSON description, and its length, before the plan."""
    end = 4 + int.from_bytes(plan[:4], "little")
    return plan[end:] if plan[4:5] == b"{" and plan[end - 1 : end] == b"}" else plan
