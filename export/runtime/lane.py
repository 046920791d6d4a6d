"""All that one frame needs on its way through an engine: context, stream, buffers and graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.gpu import TensorRT

Shapes = Mapping[str, tuple[int, ...]]

# CU_STREAM_NON_BLOCKING: torch's work on the default stream neither waits for ours nor spoils
# a capture.
_NON_BLOCKING = 1


class Buffer:
    """Pinned host memory, and the address at which the GPU sees its contents."""

    def __init__(self, shape: tuple[int, ...], dtype: type, mapped: bool) -> None:
        flags = cuda.host_alloc_flags.DEVICEMAP if mapped else 0
        self._pinned = cuda.pagelocked_empty(int(np.prod(shape)), dtype, mem_flags=flags)
        self._device: Any = None if mapped else cuda.mem_alloc(self._pinned.nbytes)
        self.address = (
            self._pinned.base.get_device_pointer() if self._device is None else int(self._device)
        )
        self.resize(shape)

    def resize(self, shape: tuple[int, ...]) -> None:
        self.host = self._pinned[: int(np.prod(shape))].reshape(shape)

    def upload(self, stream: Any) -> None:
        if self._device is not None:
            cuda.memcpy_htod_async(self._device, self.host, stream)

    def download(self, stream: Any) -> None:
        if self._device is not None:
            cuda.memcpy_dtoh_async(self.host, self._device, stream)

    def free(self) -> None:
        self._pinned.base.free()
        if self._device is not None:
            self._device.free()


class Lane:
    """Used by one thread at a time, with the CUDA context current."""

    def __init__(self, tensorrt: TensorRT, engine: Any, largest: Shapes, mapped: bool) -> None:
        self._tensorrt = tensorrt
        self._context = engine.create_execution_context()
        if self._context is None:
            raise tensorrt.failure("make room for the engine")
        self._stream = cuda.Stream(_NON_BLOCKING)
        self._start, self._end = cuda.Event(), cuda.Event()
        self._graph: Any = None
        self._inputs: dict[str, Buffer] = {}
        self._outputs: dict[str, Buffer] = {}
        self._reshape(largest)
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape = tuple(self._context.get_tensor_shape(name))
            if min(shape, default=0) < 0:
                raise WheatedgeError(f"The shape of the engine's {name} depends on the image.")
            buffer = Buffer(shape, tensorrt.api.nptype(engine.get_tensor_dtype(name)), mapped)
            (self._inputs if name in largest else self._outputs)[name] = buffer
            self._context.set_tensor_address(name, buffer.address)

    @property
    def replays_graph(self) -> bool:
        return self._graph is not None

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        shapes = {name: array.shape for name, array in inputs.items()}
        if shapes != self._shapes:
            self._reshape(shapes)
        for name, buffer in self._inputs.items():
            np.copyto(buffer.host, inputs[name])
            buffer.upload(self._stream)
        self._launch()
        for buffer in self._outputs.values():
            buffer.download(self._stream)
        self._stream.synchronize()
        return {name: buffer.host.copy() for name, buffer in self._outputs.items()}

    def time(self) -> float:
        """Run the last inputs again, and return the GPU's own milliseconds, without copies."""
        self._start.record(self._stream)
        self._launch()
        self._end.record(self._stream)
        self._end.synchronize()
        return self._end.time_since(self._start)

    def free(self) -> None:
        self._stream.synchronize()
        self._drop_graph()
        for buffer in (*self._inputs.values(), *self._outputs.values()):
            buffer.free()
        # The rest are freed with their last reference, which must go while the context is current.
        vars(self).clear()

    def _reshape(self, shapes: Shapes) -> None:
        self._drop_graph()
        self._shapes: Shapes = {}
        for name, shape in shapes.items():
            if not self._context.set_input_shape(name, shape):
                raise self._tensorrt.failure(f"take an input of shape {shape}")
        for name, buffer in (self._inputs | self._outputs).items():
            buffer.resize(tuple(self._context.get_tensor_shape(name)))
        self._shapes, self._launches = shapes, 0

    def _launch(self) -> None:
        # The first launch at a shape does set-up that a capture may not hold, so the second is
        # captured. tensorrt-rtx goes on swapping kernels, and a capture would keep its slow ones.
        self._launches += 1
        if self._launches == 2 and not self._tensorrt.is_rtx:
            self._graph = self._capture()
        if self._graph is not None:
            (status,) = driver.cuGraphLaunch(self._graph, driver.CUstream(self._stream.handle))
            if status != driver.CUresult.CUDA_SUCCESS:
                raise WheatedgeError(f"The GPU could not run the engine: {status.name}.")
        elif not self._context.execute_async_v3(self._stream.handle):
            raise self._tensorrt.failure("run the engine")

    def _capture(self) -> Any:
        """The engine's launches as one CUDA graph, or None if it cannot be captured."""
        stream, success = driver.CUstream(self._stream.handle), driver.CUresult.CUDA_SUCCESS
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        if driver.cuStreamBeginCapture(stream, mode)[0] != success:
            return None
        enqueued = self._context.execute_async_v3(self._stream.handle)
        status, graph = driver.cuStreamEndCapture(stream)
        self._tensorrt.forget_errors()  # They would pass for the cause of a later failure.
        if status != success:
            return None
        status, executable = driver.cuGraphInstantiate(graph, 0) if enqueued else (None, None)
        driver.cuGraphDestroy(graph)
        return executable if status == success else None

    def _drop_graph(self) -> None:
        if self._graph is not None:
            driver.cuGraphExecDestroy(self._graph)
            self._graph = None
