"""A program that runs the engine runtime on real pycuda, cuda-bindings and a GPU.

In TensorRT's place, `kernel_engine.cu` launches kernels on the stream and addresses that it is
given. That proves nothing about TensorRT. Usage: kernel_engine.py LIBRARY [SETTING...]
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.machinery import ModuleSpec
from types import SimpleNamespace as Namespace

import numpy as np

from wheatedge.bundled import locate
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime import gpu
from wheatedge.export.runtime.base import RawOutputs
from wheatedge.export.runtime.engine_file import EngineRecord
from wheatedge.export.runtime.probe import Probe
from wheatedge.export.runtime.tensorrt_runtime import TensorRTRuntime

SIDE, MAX_BATCH = 256, 4
TENSORS = {
    "images": (np.uint8, (SIDE, SIDE, 3)),
    "boxes_xyxy": (np.float32, (SIDE, 4)),
    "scores": (np.float32, (SIDE,)),
    "labels": (np.int32, (SIDE,)),
}


def in_numpy(images):
    sums = images.sum(axis=(2, 3), dtype=np.int64)
    return RawOutputs(
        sums[..., None] % 97 + 20.0 * np.arange(4), (sums % 1000 + 1) / 1024, sums % 3
    )


def stand_in(library, waits, enqueued):
    enqueue = ctypes.CDLL(library).enqueue
    enqueue.argtypes = [ctypes.c_void_p, *[ctypes.c_int] * 3, *[ctypes.c_void_p] * 4]

    class Context:
        def __init__(self):
            self.addresses = {}
            self.set_tensor_address = self.addresses.__setitem__

        def set_input_shape(self, name, shape):
            self.batch = shape[0]
            return self.batch <= MAX_BATCH

        def get_tensor_shape(self, name):
            return self.batch, *TENSORS[name][1]

        def execute_async_v3(self, handle):
            addresses = map(self.addresses.get, TENSORS)
            enqueued.append(status := enqueue(handle, self.batch, SIDE, waits, *addresses))
            return status == 0

    shapes = [(batch, SIDE, SIDE, 3) for batch in (1, MAX_BATCH, MAX_BATCH)]
    engine = Namespace(
        num_io_tensors=len(TENSORS),
        get_tensor_name=list(TENSORS).__getitem__,
        get_tensor_mode=lambda name: name,
        get_tensor_dtype=lambda name: TENSORS[name][0],
        get_tensor_shape=lambda name: (-1, *TENSORS[name][1]),
        get_tensor_profile_shape=lambda name, profile: shapes,
        create_execution_context=Context,
    )
    return Namespace(
        __spec__=ModuleSpec("tensorrt", None),
        __version__="10.3.0",
        ILogger=object,
        init_libnvinfer_plugins=lambda logger, namespace: True,
        TensorIOMode=Namespace(INPUT="images"),
        Runtime=lambda logger: Namespace(deserialize_cuda_engine=lambda plan: engine),
        nptype=lambda dtype: dtype,
    )


def main(library, *settings):
    enqueued, can_capture = [], "uncapturable" not in settings
    sys.modules["tensorrt"] = stand_in(library, not can_capture, enqueued)
    found = gpu.find_gpu()._replace(integrated="mapped" in settings)
    gpu.find_gpu = lambda: found
    if "torch" in settings:
        import torch

        ones = torch.ones(1000, device="cuda")
    info = replace(OnnxModel.load(locate("bundled")).info, input_size=SIDE, trained=False)
    probe = Probe.record(Namespace(info=info, run=in_numpy), MAX_BATCH)
    runtime = TensorRTRuntime(b"", EngineRecord(info, probe, "", MAX_BATCH, "", None, ""))
    print(f"Passed the probe on {runtime.record.checked_on}.")

    def check(batch, seed):
        images = np.random.default_rng(seed).integers(0, 256, (batch, SIDE, SIDE, 3), np.uint8)
        for actual, expected in zip(runtime.run(images), in_numpy(images), strict=True):
            np.testing.assert_array_equal(actual, expected)
        if "torch" in settings:
            assert ones.sum() == 1000

    for batch in (4, 1, 3):
        enqueued.clear()
        for seed in range(10):
            check(batch, seed)
        with runtime.engine.lane() as lane:
            replays, milliseconds = lane.replays_graph, lane.time()
        print(f"Batch {batch}: graph {replays}, {milliseconds:.3f} ms, CUDA statuses {enqueued}.")
        assert replays == can_capture and len(enqueued) == (2 if can_capture else 12)
        assert milliseconds > 0.1

    batches = np.random.default_rng(0).choice([1, 2, 4, 9], 200, p=[0.1, 0.1, 0.7, 0.1]).tolist()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, batches, range(len(batches))))
        print(f"{len(batches)} runs from four threads were exact.")
        if "left-open" not in settings:
            pool.submit(runtime.close).result()
            print("Closed from another thread.")
    if "torch" in settings:
        assert ones.sum() == 1000
    return runtime


if __name__ == "__main__":
    kept_until_exit = main(*sys.argv[1:])
