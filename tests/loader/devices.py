"""Where the loader's tests run: each path on each processor that this machine has."""

from importlib.util import find_spec

import pytest
import torch


def _has_gpu():
    if not torch.cuda.is_available():
        return False
    from wheatedge.augment.on_gpu import kernels_can_run

    return kernels_can_run()


needs_gpu = [
    pytest.mark.gpu,
    pytest.mark.skipif(not _has_gpu(), reason="needs an NVIDIA GPU that torch and Numba can use"),
]
needs_dali = pytest.mark.skipif(
    not (find_spec("nvidia") and find_spec("nvidia.dali")), reason="DALI is not installed"
)
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
ROUTES = [
    pytest.param({"device": "cpu", "path": "thin"}, id="cpu-thin"),
    pytest.param({"device": "cpu", "path": "dali"}, id="cpu-dali", marks=needs_dali),
    pytest.param({"device": "cuda", "path": "thin"}, id="gpu-thin", marks=needs_gpu),
    pytest.param({"device": "cuda", "path": "dali"}, id="gpu-dali", marks=[*needs_gpu, needs_dali]),
]
