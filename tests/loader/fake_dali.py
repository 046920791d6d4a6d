"""A stand-in for DALI that calls our operator as DALI does: from a thread of its own, with DLPack
capsules of buffers that it reuses. On a GPU they are CuPy's, and are filled late on CuPy's stream.

It proves nothing about DALI itself.
"""

import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec
from types import SimpleNamespace as Namespace

import cv2
import pytest
import torch


@contextmanager
def _lent_on_cpu(arrays):
    yield [array.__dlpack__() for array in arrays]
    for array in arrays:
        array.fill(0)


@cache
def _stream():
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


@contextmanager
def _lent_on_gpu(arrays):
    import cupy

    stream = _stream()
    with stream:
        staged = [cupy.asarray(array) for array in arrays]
        buffers = [cupy.empty_like(array) for array in staged]
        for buffer in buffers:
            buffer.data.memset_async(0, buffer.nbytes, stream)
        capsules = [buffer.__dlpack__(stream=stream.ptr) for buffer in buffers]
    stream.synchronize()
    # Work on any other stream would now read zeros, for about ten milliseconds.
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(20_000_000)
    for buffer, source in zip(buffers, staged, strict=True):
        buffer.data.copy_from_device_async(source.data, source.nbytes, stream)
    yield capsules
    for buffer in buffers:
        buffer.data.memset_async(0, buffer.nbytes, stream)
    stream.synchronize()


def _modules(state):
    class Pipeline:
        def __init__(self, prefetch_queue_depth, device_id, **options):
            self.depth, self.queue, self.thread = (
                prefetch_queue_depth,
                deque(),
                ThreadPoolExecutor(1),
            )
            self.lent = _lent_on_cpu if device_id is None else _lent_on_gpu
            state.pipelines += 1

        def __enter__(self):
            state.defining = self

        def __exit__(self, *_):
            state.defining = None

        def set_outputs(self, output):
            pass

        def reset(self):
            assert not self.queue

        def run(self):
            state.reading_threads.add(threading.current_thread())
            while len(self.queue) < self.depth and (feed := next(iter(self.source, None), None)):
                self.queue.append(self.thread.submit(self._iteration, *feed))
            self.queue.popleft().result()

        def _iteration(self, files, turns):
            images = [
                state.spoil(cv2.imdecode(data, cv2.IMREAD_COLOR)[..., ::-1]) for data in files
            ]
            with self.lent([array.copy() for array in images + turns]) as capsules:
                assert len(self.function(capsules[: len(files)], capsules[len(files) :])) == len(
                    files
                )

    def node(device):
        return Namespace(device=device, gpu=lambda: node("gpu"))

    def external_source(source, outputs, dtype):
        state.defining.source = source
        return node("cpu"), node("cpu")

    def python_function(*inputs, function, device, batch_processing, synchronize_stream):
        assert batch_processing and not synchronize_stream
        state.defining.function = function

    fn = Namespace(
        external_source=external_source,
        decoders=Namespace(image=lambda data, **options: data),
        dl_tensor_python_function=python_function,
    )
    ops = Namespace(PythonFunction=Namespace(current_stream=_stream))
    return {
        "nvidia.dali": Namespace(Pipeline=Pipeline, fn=fn, ops=ops),
        "nvidia.dali.types": Namespace(DALIDataType=Namespace(UINT8=0, INT64=1)),
    }


@pytest.fixture
def fake_dali(monkeypatch):
    state = Namespace(pipelines=0, reading_threads=set(), spoil=lambda image: image)
    for name, module in _modules(state).items():
        module.__spec__ = ModuleSpec(name, None)
        monkeypatch.setitem(sys.modules, name, module)
    ours = "wheatedge.loader.dali", "wheatedge.augment.dali"
    for name in ours:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield state
    for name in ours:
        sys.modules.pop(name, None)
