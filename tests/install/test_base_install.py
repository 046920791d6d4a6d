"""The base package, installed for real into an empty environment outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from tests.export.models import exported, fields
from tests.install.commands import PIP, for_aarch64, run
from wheatedge.export.precision import convert
from wheatedge.export.source import load_source


def python_3_10():
    candidates = [shutil.which("python3.10")]
    if shutil.which("pyenv"):
        candidates += Path(run("pyenv", "root").strip()).glob("versions/3.10*/bin/python")
    for python in filter(None, candidates):
        # pyenv's shim is on PATH even when that version is not selected.
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    return None


@pytest.fixture(scope="module")
def device(repository, tmp_path_factory):
    """A folder with a photo and an environment installed from a git URL, as on JetPack 6."""
    folder, python = tmp_path_factory.mktemp("device"), python_3_10()
    run(python or sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    install(folder, f"git+{repository.as_uri()}", *(["numpy<2"] if python else []))
    (folder / "photos").mkdir()
    cv2.imwrite(str(folder / "photos/plot.jpg"), fields(1)[0])
    return folder


def install(device, *wanted):
    run(*PIP, "--python", device / "venv", "install", "--no-compile", *wanted)


def wheatedge(device, *arguments):
    return run(device / "venv/bin/wheatedge", *arguments, cwd=device)


def test_from_a_git_url_it_counts_with_no_torch_numba_or_dali(device):
    installed = [path.name for path in device.glob("venv/lib/*/site-packages/*")]
    assert not [name for name in installed if name.startswith(("torch", "numba", "nvidia"))]
    wheatedge(device, "count", "photos", "--out", "counts")
    assert "plot.jpg" in (device / "counts/counts.csv").read_text()


def test_from_a_wheel_it_converts_times_and_examines_itself(device, wheel):
    install(device, "--force-reinstall", "--no-deps", wheel)
    int8 = ["--precision", "int8", "--calibrate", "photos"]
    wheatedge(device, "export", exported(trained=True), *int8, "--out", "m.onnx")
    timed = wheatedge(
        device, "bench", "latency", "m.onnx", "--seconds", 0.01, "--json", "--out", "."
    )
    assert json.loads(timed)["precision"] == "int8"
    assert (device / "latency.html").exists()
    parts = json.loads(wheatedge(device, "doctor", "--json"))["parts"]
    states = {part["part"]: part["state"] for part in parts}
    assert (states["ONNX files"], states["training"]) == ("works", "absent")


def test_its_onnx_runtime_agrees_with_this_one_on_int8_for_tensorrt(device):
    """The engine's check rests on it. Python 3.10 gets an older version."""
    convert(load_source("bundled").model, "int8", "tensorrt", None).save(device / "trt.onnx")
    int8 = ["--precision", "int8", "--target", "tensorrt"]
    assert "Wrote" in wheatedge(device, "export", "trt.onnx", *int8, "--out", "verified.onnx")


def test_that_was_python_3_10_with_numpy_1(device):
    if not python_3_10():
        pytest.skip("there is no Python 3.10 on PATH or in pyenv, so a newer one was used")
    assert list(device.glob("venv/lib/python3.10/site-packages/numpy-1.*"))


@pytest.mark.parametrize(
    ("python", "glibc", "pins"),
    [("3.10", 35, ["numpy<2"]), ("3.12", 39, [])],
    ids=["JetPack 6", "JetPack 7"],
)
def test_every_base_dependency_has_an_aarch64_wheel(wheel, tmp_path, python, glibc, pins):
    only_look = ["--dry-run", "--ignore-installed", "--quiet", "--report=-", "--target", tmp_path]
    report = json.loads(run(*PIP, "install", *only_look, *for_aarch64(python, glibc), wheel, *pins))
    files = [each["download_info"]["url"] for each in report["install"]]
    assert all("aarch64" in file or file.endswith("-any.whl") for file in files)
    assert any("onnxruntime" in file and "aarch64" in file for file in files)


def test_help_imports_nothing_heavy():
    modules = run(sys.executable, "-c", "import sys, wheatedge.cli.main; print(*sys.modules)")
    assert not {"numpy", "cv2", "onnx", "torch", "matplotlib"} & set(modules.split())
