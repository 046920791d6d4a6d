"""As much of JetPack 6 as another machine can show: its Python's packages, and its processor."""

import csv
import platform
import shutil
import sys

import cv2
import pytest

from tests.docs.pages import ROOT, blocks, lines
from tests.install.commands import PIP, for_aarch64, run
from wheatedge.data.synthetic import draw_field
from wheatedge.export.export import export_model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="x86 Linux"
    ),
    pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba"),
]

UBUNTU_22_04 = (
    "setuptools==59.6.0 wheel==0.37.1 packaging==21.3 numpy==1.21.5 pandas==1.3.5 "
    "matplotlib==3.5.1 pillow==9.0.1 protobuf==3.12.4"
)
CUDA_12 = (
    "cuda-version=12 cuda-driver-dev_linux-64 cuda-cudart-dev_linux-64 cuda-crt-dev_linux-64 "
    "cuda-profiler-api libcurand-dev"
)


def from_conda_forge(folder, *wanted):
    try:
        run(
            "micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.10", *wanted
        )
    except AssertionError as error:
        pytest.skip(f"conda-forge did not give {' '.join(wanted)}: {error}")
    return folder


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # About a gigabyte, which pytest would keep.


def test_the_guides_own_lines_install_over_ubuntus_packages(repository, folder):
    system = from_conda_forge(folder / "system", "pip", *CUDA_12.split())
    run(system / "bin/python", "-m", "pip", "install", "--no-compile", *UBUNTU_22_04.split())
    # pycuda finds the toolkit by its nvcc, which it does not run.
    cuda = system / "targets/x86_64-linux"
    (cuda / "bin").mkdir(exist_ok=True)
    (cuda / "bin/nvcc").touch()
    (cuda / "lib/libcuda.so.1").symlink_to("stubs/libcuda.so")

    guide = blocks(ROOT / "docs/guides/deploy-to-a-jetson.md")
    apt, *steps = lines(next(block for block in guide if "venv" in block.text))
    assert apt.startswith("sudo apt")
    # What Ubuntu's venv module puts there.
    steps.insert(
        steps.index(". .venv/bin/activate") + 1, "pip install pip==22.0.2 setuptools==59.6"
    )
    script = [
        f"export PATH={system}/bin:$PATH LD_LIBRARY_PATH={cuda}/lib CXXFLAGS='-O0 -g0'",
        "export PIP_COMPILE=0",
        *(step.replace("/usr/local/cuda", str(cuda)) for step in steps),
        "cd .. && wheatedge count plot.jpg --out counts",
        "python -c 'import pycuda.driver, cuda.bindings.driver, pandas'",
    ]
    cv2.imwrite(str(folder / "plot.jpg"), draw_field(512, 20)[0])
    clone = shutil.copytree(repository, folder / "clone", ignore=shutil.ignore_patterns("build"))
    said = run("bash", "-ec", "\n".join(script), cwd=clone)
    assert "ONNX files    works" in said
    assert "plot.jpg" in (folder / "counts/counts.csv").read_text()


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
def test_counts_on_aarch64_are_those_on_x86(wheel, folder):
    wanted = ["--platform", "linux-aarch64", "sysroot_linux-aarch64=2.34", "libstdcxx"]
    board = from_conda_forge(folder / "board", *wanted)
    packages = ["--no-compile", "--target", board / "lib/python3.10/site-packages"]
    run(*PIP, "install", *packages, *for_aarch64("3.10", 34), wheel, "numpy<2")
    # Orin's cores are A78s, which have the same instructions.
    emulator = [
        "qemu-aarch64",
        "-cpu",
        "cortex-a76",
        "-L",
        board / "aarch64-conda-linux-gnu/sysroot",
    ]
    on_board = [*emulator, "-E", f"LD_LIBRARY_PATH={board}/lib", board / "bin/python"]

    (folder / "photos").mkdir()
    cv2.imwrite(str(folder / "photos/plot.jpg"), draw_field(640, 30, head_length=70)[0][..., ::-1])
    for precision in ("fp32", "int8"):
        model, counts = folder / f"{precision}.onnx", []
        calibrate = folder / "photos" if precision == "int8" else None
        export_model("bundled", model, precision=precision, calibrate=calibrate)
        for python in ([sys.executable], on_board):
            options = ["--model", model, "--scale", 1, "--out", "counts", "--overwrite"]
            run(*python, "-m", "wheatedge", "count", "photos", *options, cwd=folder)
            (row,) = csv.DictReader(
                (folder / "counts/counts.csv").read_text("utf-8-sig").splitlines()
            )
            counts.append(int(row["count"]))
        print(f"{precision}: {counts[0]} heads on x86-64, {counts[1]} on aarch64")
        assert counts[0] > 10 and abs(counts[0] - counts[1]) <= (precision == "int8")
