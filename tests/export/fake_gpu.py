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
CAPTURE_FAILURES = ("begin", "captured enqueue", "end", "instantiate")
FAILURES = ("builder", "build", "runtime", "load", "context", "allocate", "enqueue", "replay")


class Machine:
    """Work put on a stream happens only when somebody waits for it."""

    def __init__(self):
        self.gpu = gpu.Gpu("Fake Orin", "8.7", True)
        self.version = "10.3.0"
        self.miscompile = lambda onnx_bytes: onnx_bytes
        self.failing = None
        """One of `FAILURES` or `CAPTURE_FAILURES`."""
        self.logger = None
        self.before_work = lambda: None
        self.after_work = lambda outputs: outputs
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

    def fails(self, step):
        """TensorRT returns None or False, and tells only its logger why."""
        if self.failing == step:
            self.logger.log(1, f"Error Code 2: no\n{step}.")
        return self.failing == step

    def status(self, step):
        return _Result(901 * (self.failing == step))

    def require_live(self, *arrays):
        for array in arrays:
            while not hasattr(array, "free") or id(array) not in self.memory:
                array = array.base
                assert array is not None, "freed memory was used"


def _pycuda(machine):
    class Error(Exception):
        pass

    class Memory(np.ndarray):
        def __int__(self):
            return id(self)

        get_device_pointer = __int__

        def free(self):
            machine.call("free")
            del machine.memory[id(self)]

    def allocate(size):
        machine.call("allocate")
        if machine.failing == "allocate":
            raise Error("cuMemHostAlloc failed: out of memory")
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
        ends = [np.asarray(array).reshape(-1).view(np.uint8) for array in (to, source)]
        size = min(map(len, ends))
        stream.queue.append(lambda: machine.require_live(to, source))
        stream.queue.append(lambda: np.copyto(ends[0][:size], ends[1][:size]))

    def pagelocked_empty(count, dtype, mem_flags):
        return np.ndarray(count, dtype, allocate(count * np.dtype(dtype).itemsize))

    return Namespace(
        init=lambda: None,
        Device=lambda _: Namespace(retain_primary_context=lambda: Namespace(push=machine.push)),
        Context=Namespace(pop=lambda: machine.push(-1)),
        Error=Error,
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
        if machine.failing != "begin":
            stream.set_aside, stream.queue = stream.queue, []
        return (machine.status("begin"),)

    def end(stream):
        captured, stream.queue, stream.set_aside = tuple(stream.queue), stream.set_aside, None
        return machine.status("end"), None if machine.failing == "end" else captured

    def instantiate(graph, flags):
        if machine.failing != "instantiate":
            machine.graphs.add(graph)
        return machine.status("instantiate"), graph

    def launch(graph, stream):
        machine.call("replay")
        assert graph in machine.graphs
        stream.queue.extend(graph)
        return (machine.status("replay"),)

    return Namespace(
        CUresult=_Result,
        CUstream=machine.streams.__getitem__,
        CUstreamCaptureMode=Namespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
        cuStreamBeginCapture=begin,
        cuStreamEndCapture=end,
        cuGraphInstantiate=instantiate,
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
            capturing = machine.streams[handle].set_aside is not None
            if machine.fails("captured enqueue" if capturing else "enqueue"):
                return False
            views = {
                name: np.ndarray(shape(name, self.batch), _TYPES[t.type], machine.memory[address])
                for name, t in tensors.items()
                for address in [self.addresses[name]]
            }
            image = views.pop(first.name)

            def work():
                machine.before_work()
                machine.require_live(image, *views.values())
                outputs = machine.after_work(session.run(None, {first.name: image}))
                for name, value in zip(views, outputs, strict=True):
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
        create_execution_context=lambda: None if machine.fails("context") else Context(),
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
        build_serialized_network=lambda network, config: (
            None if machine.fails("build") else machine.miscompile(network.onnx)
        ),
    )
    runtime = Namespace(
        deserialize_cuda_engine=lambda plan: (
            None if machine.fails("load") else _engine(machine, plan)
        )
    )

    def start(step, started):
        """As with a driver that is older than TensorRT's CUDA."""
        if machine.fails(step):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        return started

    return Namespace(
        __version__=machine.version,
        ILogger=type("ILogger", (), {"Severity": Namespace(ERROR=1)}),
        init_libnvinfer_plugins=lambda logger, namespace: setattr(machine, "logger", logger),
        IProgressMonitor=object,
        NetworkDefinitionCreationFlag=Namespace(STRONGLY_TYPED=1),
        MemoryPoolType=Namespace(WORKSPACE=0),
        TensorIOMode=Namespace(INPUT="input"),
        Builder=lambda logger: start("builder", builder),
        OnnxParser=lambda *_: Namespace(parse=lambda onnx: setattr(network, "onnx", onnx) or True),
        Runtime=lambda logger: start("runtime", runtime),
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
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / "cache/wheatedge"))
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
