"""Any TensorRT plan, ours or not, loaded on the GPU."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import LifoQueue
from typing import Any

import pycuda.driver as cuda

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.gpu import find_tensorrt, require_gpu
from wheatedge.export.runtime.lane import Lane


@cache
def _primary_context() -> Any:
    """The context that torch and TensorRT use. One of our own would hide their memory from us."""
    cuda.init()
    return cuda.Device(0).retain_primary_context()


@contextmanager
def on_gpu() -> Iterator[None]:
    """Make the context current on this thread, whichever it is, and leave the thread as it was."""
    try:
        _primary_context().push()
        try:
            yield
        finally:
            cuda.Context.pop()
    except cuda.Error as error:
        raise WheatedgeError(f"The GPU reported a fault: {error}.") from error


class Engine:
    """Two threads may use it at once: one frame is copied and prepared while the other runs."""

    lanes = 2

    def __init__(self, plan: bytes) -> None:
        tensorrt, gpu = find_tensorrt(), require_gpu()
        # Last in, first out, so that a lone caller keeps to one lane and its graph.
        self._idle: LifoQueue[Lane] = LifoQueue()
        # In the order that they must outlive one another.
        owned: list[Any] = []
        self.close = weakref.finalize(self, _release, owned, self._idle)
        with on_gpu():
            free_before = cuda.mem_get_info()[0]
            owned.append(tensorrt.start("Runtime"))
            engine = owned[0].deserialize_cuda_engine(plan)
            if engine is None:
                raise tensorrt.failure("load the engine")
            owned.append(engine)
            names = map(engine.get_tensor_name, range(engine.num_io_tensors))
            is_input = tensorrt.api.TensorIOMode.INPUT
            self.input_types = {
                name: tensorrt.api.nptype(engine.get_tensor_dtype(name))
                for name in names
                if engine.get_tensor_mode(name) == is_input
            }
            self.shape_ranges = {name: _shape_range(engine, name) for name in self.input_types}
            """Each input's smallest, usual and largest shape."""
            largest = {name: shapes[2] for name, shapes in self.shape_ranges.items()}
            for _ in range(self.lanes):
                owned.append(Lane(tensorrt, engine, largest, mapped=gpu.integrated))
                self._idle.put(owned[-1])
            self.memory_bytes = max(free_before - cuda.mem_get_info()[0], 0)

    @contextmanager
    def lane(self) -> Iterator[Lane]:
        lane = self._idle.get()
        try:
            if not self.close.alive:
                raise WheatedgeError("The engine has been closed.")
            with on_gpu():
                yield lane
        finally:
            self._idle.put(lane)


def _shape_range(engine: Any, name: str) -> list[tuple[int, ...]]:
    shape = tuple(engine.get_tensor_shape(name))
    if -1 not in shape:
        return [shape] * 3
    return [tuple(dims) for dims in engine.get_tensor_profile_shape(name, 0)]


def _release(owned: list[Any], idle: LifoQueue[Lane]) -> None:
    # Wait for runs on other threads, which would go on in freed memory. No new one can start.
    for lane in [idle.get() for each in owned if isinstance(each, Lane)]:
        idle.put(lane)
    with on_gpu():
        while owned:
            if isinstance(owned[-1], Lane):
                owned[-1].free()
            owned.pop()
