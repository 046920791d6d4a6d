"""Libraries that crash: `doctor` goes on, and other commands say what to do."""

import os
import subprocess
import sys

import cv2
import pytest

from tests.export.fake_gpu import fake_gpu  # noqa: F401
from tests.export.models import exported, fields
from wheatedge import Detector, WheatedgeError
from wheatedge.export.build import build_engine
from wheatedge.export.runtime import onnx_runtime
from wheatedge.system.device import find_gpu
from wheatedge.system.doctor import findings, self_tests
from wheatedge.system.machine import command_for_all_cores


@pytest.fixture
def aborting_onnxruntime(tmp_path, monkeypatch):
    """In new processes, importing it ends them, as on an Orin with cores offline."""
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


def test_doctor_reports_a_crash_and_an_error_and_finds_the_rest_sound(aborting_onnxruntime):
    (aborting_onnxruntime / "timm.py").write_text("raise OSError('libwheat.so: absent\\nand more')")
    found = {finding.part: finding for finding in findings.examine()}
    broken = {part: each.detail for part, each in found.items() if each.state == "broken"}
    assert broken.pop("ONNX files").startswith("it crashed (onnx")
    assert broken.pop("training").startswith("libwheat.so: absent (torch")
    assert not broken and found["training"].mend.startswith("pip install")
    assert found["kernels"].state == "works"
    assert find_gpu() or found["engine run"].state == "not run"


def test_doctors_tiny_network_in_onnx_runtime_and_as_an_engine(fake_gpu):  # noqa: F811
    assert self_tests.onnx_runtime().endswith("as NumPy does")
    assert self_tests.engine_run().endswith("with a CUDA graph")


@pytest.mark.parametrize(
    ("online", "modes", "command"),
    [
        ("0-11", "", None),
        ("0-7", "", "sudo chcpu --enable 0-11"),
        ("0-7", "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >", "-m 2"),
    ],
)
def test_the_mode_with_all_cores_is_named(tmp_path, online, modes, command):
    cpu = "sys/devices/system/cpu"
    files = {f"{cpu}/online": online, f"{cpu}/present": "0-11", "etc/nvpmodel.conf": modes}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    found = command_for_all_cores(tmp_path)
    assert found.endswith(command) if command else found is None


def test_with_cores_offline_only_an_onnx_runtime_that_crashes_is_refused(monkeypatch, request):
    monkeypatch.setattr(onnx_runtime, "command_for_all_cores", lambda: "sudo nvpmodel -m 0")
    monkeypatch.setattr(onnx_runtime, "load_onnxruntime", onnx_runtime.load_onnxruntime.__wrapped__)
    assert onnx_runtime.load_onnxruntime().__version__
    request.getfixturevalue("aborting_onnxruntime")
    with pytest.raises(WheatedgeError, match=r"offline.*sudo nvpmodel -m 0"):
        Detector(device="cpu")


_WITH_AN_ENGINE = """
import sys
from types import SimpleNamespace
import numpy as np
import wheatedge.bench.latency.measure
from wheatedge.cli.main import main
from wheatedge.export.runtime import base, engine_file, tensorrt_runtime

def run(images):
    zeros = np.zeros((len(images), 9, 4), np.float32)
    return base.RawOutputs(zeros, zeros[..., 0], zeros[..., 0].astype(np.int32))

def open_(path):
    info = engine_file.EngineRecord.load(path, path.read_bytes()).info
    fields = {"device": "cuda", "concurrency": 2, "batch_size": 1, "close": print}
    return SimpleNamespace(info=info, run=run, **fields)

tensorrt_runtime.TensorRTRuntime.open = open_
main()
"""


def test_counting_with_an_engine_never_imports_onnx_runtime(fake_gpu, aborting_onnxruntime):  # noqa: F811
    folder = aborting_onnxruntime
    build_engine(exported(trained=True), folder / "m.engine")
    cv2.imwrite(str(folder / "plot.jpg"), fields(1)[0])
    words = ["count", "plot.jpg", "--model", "m.engine", "--annotate", "--out", "counts"]
    subprocess.run([sys.executable, "-c", _WITH_AN_ENGINE, *words], cwd=folder, check=True)
    assert "plot.jpg" in (folder / "counts/counts.csv").read_text()
