import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.kernels.checks import CHECKS, check_camera, check_render, on_cpu, on_cuda
from tests.loader.devices import needs_gpu
from wheatedge.kernels.records import MASK, TILE

PROCESSORS = [pytest.param(on_cpu, id="cpu"), pytest.param(on_cuda, id="gpu", marks=needs_gpu)]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("run", PROCESSORS)
def test_kernels_follow_the_equations(run, check):
    check(run, 150)


@pytest.mark.parametrize("check", [check_render, check_camera])
@pytest.mark.parametrize("run", PROCESSORS)
def test_fused_rendering_matches_the_steps_one_by_one(run, check):
    check(run, 40, seeds=20)


def test_cuda_source_follows_the_equations_in_the_simulator():
    result = subprocess.run(
        [sys.executable, "-m", "tests.kernels.checks"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == [check.__name__ for check in CHECKS]


def _array(dtype, dimensions=1):
    return np.zeros((2,) * dimensions, dtype)


ARGUMENTS = {
    "render": (_array("i4"), _array(TILE), _array(MASK), _array("f4"), _array("u1", 4)),
    "histogram": (_array("u1", 3), _array("i4", 2)),
    "dominant": (_array("i4", 2), _array("i4")),
    "paint": (_array("u1", 3), _array(MASK), _array("i4")),
    "shrink": (_array("u1", 3), 1, _array("i4", 2), 1),
}
ARGUMENTS["camera"] = ARGUMENTS["render"]


@pytest.mark.parametrize("capability", [(8, 7), (9, 0)], ids=["orin", "h100"])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_kernels_compile_to_ptx(name, capability):
    pytest.importorskip("numba_cuda", reason="the dali extra brings the CUDA compiler")
    from numba.cuda.typing.typeof import typeof

    from wheatedge.kernels import gpu

    gpu.prepare_numba()
    kernel, signature = getattr(gpu, f"{name}_kernel"), tuple(map(typeof, ARGUMENTS[name]))
    ptx, _ = gpu.cuda.compile_ptx(kernel.py_func, signature, cc=capability, fastmath=True)
    assert ".target sm_{}{}".format(*capability) in ptx
    assert ".f64" not in ptx, "small GPUs are very slow in double precision"
    assert ".local" not in ptx
    assert ("atom.shared" in ptx) == (name == "histogram")
