"""Stand-ins for pycuda, cuda-bindings and TensorRT, with ONNX Runtime doing the sums.

They show that our own bookkeeping is right: buffers, order, threads, captures and freeing. They
prove nothing about NVIDIA's libraries; the tests marked `gpu` do that.
"""

import sys
import threading
from collections import Counter
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import SimpleNamespace as Namespace

import numpy as np
import onnxruntime
import pytest

from wheatedge.export.runtime import gpu

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_Result = IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": 901})


class Machine:
    """Work put on a stream happens only when somebody waits for it."""

    def __init__(self):
        self.gpu = gpu.Gpu("Fake Orin", "8.7", True)
        self.version = "10.3.0"
        self.miscompile = lambda onnx_bytes: onnx_bytes
        self.can_capture = True
        self.memory, self.streams, self.graphs = {}, [], set()
        self.calls = Counter()
        self.largest = None
        self._thread = threading.local()

    def push(self, step=1):
        self._thread.depth = self.depth + step

    @property
    def depth(self):
        return getattr(self._thread, "depth", 0)

    def call(self, name):
        assert self.depth > 0, f"{name} was called with no context current"
        self.calls[name] += 1


def _pycuda(machine):
    class Memory(np.ndarray):
        def __int__(self):
            return id(self)

        get_device_pointer = __int__

        def free(self):
            machine.call("free")
            del machine.memory[id(self)]

    def allocate(size):
        machine.call("allocate")
        memory = Memory(size, np.uint8)
        machine.memory[id(memory)] = memory
        return memory

    class Stream:
        def __init__(self, flags):
            self.handle, self.queue, self.set_aside = len(machine.streams), [], None
            machine.streams.append(self)

        def synchronize(self):
            machine.call("synchronize")
            while self.queue:
                self.queue.pop(0)()

    class Event:
        def record(self, stream):
            self.synchronize = stream.synchronize

        def time_since(self, start):
            return 1.5

    def copy(to, source, stream):
        machine.call("copy")
        to, source = (np.asarray(array).reshape(-1).view(np.uint8) for array in (to, source))
        size = min(len(to), len(source))
        stream.queue.append(lambda: np.copyto(to[:size], source[:size]))

    def pagelocked_empty(count, dtype, mem_flags):
        return np.ndarray(count, dtype, allocate(count * np.dtype(dtype).itemsize))

    return Namespace(
        init=lambda: None,
        Device=lambda _: Namespace(retain_primary_context=lambda: Namespace(push=machine.push)),
        Context=Namespace(pop=lambda: machine.push(-1)),
        Error=type("Error", (Exception,), {}),
        Stream=Stream,
        Event=Event,
        host_alloc_flags=Namespace(DEVICEMAP=2),
        pagelocked_empty=pagelocked_empty,
        mem_alloc=allocate,
        mem_get_info=lambda: (2**30 - sum(map(len, machine.memory.values())), 2**30),
        memcpy_htod_async=copy,
        memcpy_dtoh_async=copy,
    )


def _bindings(machine):
    def begin(stream, mode):
        stream.set_aside, stream.queue = stream.queue, []
        return (_Result.CUDA_SUCCESS,)

    def end(stream):
        captured, stream.queue = tuple(stream.queue), stream.set_aside
        return (_Result(0), captured) if machine.can_capture else (_Result(901), None)

    def launch(graph, stream):
        machine.call("replay")
        assert graph in machine.graphs
        stream.queue.extend(graph)
        return (_Result.CUDA_SUCCESS,)

    return Namespace(
        CUresult=_Result,
        CUstream=machine.streams.__getitem__,
        CUstreamCaptureMode=Namespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
        cuStreamBeginCapture=begin,
        cuStreamEndCapture=end,
        cuGraphInstantiate=lambda graph, flags: (machine.graphs.add(graph) or _Result(0), graph),
        cuGraphDestroy=lambda graph: None,
        cuGraphExecDestroy=machine.graphs.remove,
        cuGraphLaunch=launch,
    )


def _engine(machine, plan):
    """A plan is the ONNX file itself."""
    session = onnxruntime.InferenceSession(plan)
    (first,) = session.get_inputs()
    tensors = {tensor.name: tensor for tensor in (first, *session.get_outputs())}

    def shape(name, batch):
        return tuple(side if isinstance(side, int) else batch for side in tensors[name].shape)

    class Context:
        def __init__(self):
            self.addresses = {}
            self.set_tensor_address = self.addresses.__setitem__

        def set_input_shape(self, name, wanted):
            self.batch = wanted[0]
            return machine.largest is None or self.batch <= machine.largest[0]

        def get_tensor_shape(self, name):
            return shape(name, self.batch)

        def execute_async_v3(self, handle):
            machine.call("enqueue")
            views = {
                name: np.ndarray(shape(name, self.batch), _TYPES[t.type], machine.memory[address])
                for name, t in tensors.items()
                for address in [self.addresses[name]]
            }
            image = views.pop(first.name)

            def work():
                for name, value in zip(views, session.run(None, {first.name: image}), strict=True):
                    views[name][...] = value

            machine.streams[handle].queue.append(work)
            return True

    return Namespace(
        num_io_tensors=len(tensors),
        get_tensor_name=list(tensors).__getitem__,
        get_tensor_mode=lambda name: "input" if name == first.name else "output",
        get_tensor_dtype=lambda name: tensors[name].type,
        get_tensor_shape=lambda name: shape(name, -1),
        get_tensor_profile_shape=lambda name, _: [shape(name, 1), machine.largest, machine.largest],
        create_execution_context=Context,
    )


def _tensorrt(machine):
    network = Namespace()
    config = Namespace(
        set_memory_pool_limit=lambda pool, size: None,
        add_optimization_profile=lambda profile: None,
        create_timing_cache=lambda blob: (
            None if blob.strip(b"+") else Namespace(serialize=lambda: blob + b"+")
        ),
        set_timing_cache=lambda cache, ignore_mismatch: True,
    )
    builder = Namespace(
        create_network=lambda flags: network,
        create_builder_config=lambda: config,
        create_optimization_profile=lambda: Namespace(
            set_shape=lambda name, low, tuned, high: setattr(machine, "largest", high)
        ),
        build_serialized_network=lambda network, config: machine.miscompile(network.onnx),
    )
    return Namespace(
        __version__=machine.version,
        ILogger=object,
        init_libnvinfer_plugins=lambda logger, namespace: True,
        IProgressMonitor=object,
        NetworkDefinitionCreationFlag=Namespace(STRONGLY_TYPED=1),
        MemoryPoolType=Namespace(WORKSPACE=0),
        TensorIOMode=Namespace(INPUT="input"),
        Builder=lambda logger: builder,
        OnnxParser=lambda *_: Namespace(parse=lambda onnx: setattr(network, "onnx", onnx) or True),
        Runtime=lambda _: Namespace(deserialize_cuda_engine=lambda plan: _engine(machine, plan)),
        nptype=_TYPES.get,
    )


@pytest.fixture
def fake_gpu(monkeypatch, tmp_path):
    machine = Machine()
    driver = _pycuda(machine)
    modules = {
        "tensorrt": _tensorrt(machine),
        "pycuda": Namespace(driver=driver),
        "pycuda.driver": driver,
        "cuda": Namespace(),
        "cuda.bindings": Namespace(driver=_bindings(machine)),
    }
    for name, module in modules.items():
        module.__spec__ = ModuleSpec(name, None)
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    real_find_gpu = gpu.find_gpu
    for name, module in list(sys.modules.items()):
        if name.startswith("wheatedge.") and vars(module).get("find_gpu") is real_find_gpu:
            monkeypatch.setattr(module, "find_gpu", lambda index=0: None if index else machine.gpu)

    def forget():
        gpu.find_tensorrt.cache_clear()
        for name in ("engine", "lane"):
            sys.modules.pop(f"wheatedge.export.runtime.{name}", None)

    forget()
    yield machine
    forget()
