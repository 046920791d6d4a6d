"""The engine runtime on a real GPU, with no need of TensorRT. A crash ends only its own test."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from wheatedge.export.build import can_run_engines
from wheatedge.system.device import find_gpu

PROGRAM = Path(__file__).with_name("kernel_engine.py")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not can_run_engines(), reason="needs an NVIDIA GPU and pycuda"),
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "engine.so"
    options = [f"-arch=sm_{find_gpu().capability.replace('.', '')}", "-shared", "-Xcompiler=-fPIC"]
    subprocess.run(["nvcc", *options, PROGRAM.with_suffix(".cu"), "-o", path], check=True)
    return path


@pytest.mark.parametrize("settings", ["copied", "mapped left-open", "uncapturable", "torch"])
def test_batches_graphs_threads_and_a_clean_exit(library, settings):
    command = [sys.executable, "-u", "-X", "faulthandler", PROGRAM, library, *settings.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=45)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    # Faults at exit are only printed.
    assert not any(word in done.stderr.lower() for word in ("pycuda", "traceback"))
