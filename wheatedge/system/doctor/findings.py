"""Each part of wheatedge: whether it is there, whether it works, and the command that mends it."""

from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from importlib import metadata
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Literal, NamedTuple

from wheatedge.system.device import extra_for_gpu, find_gpu
from wheatedge.system.machine import command_for_all_cores, describe_jetson


class Finding(NamedTuple):
    part: str
    state: Literal["works", "absent", "broken", "not run"]
    detail: str
    mend: str | None = None
    """To be run in the wheatedge folder."""


class _Part(NamedTuple):
    name: str
    modules: tuple[str, ...]
    packages: tuple[str, ...]
    """Those whose versions are worth showing."""
    self_test: str
    """A function of `self_tests`."""
    mend: str


def examine() -> Iterator[Finding]:
    """An optional part that is absent is no fault: a field device needs few of them."""
    for part in _parts():
        if part.self_test == "engine_run" and not find_gpu():
            yield Finding(part.name, "not run", "no NVIDIA GPU was found")
        else:
            yield _examine(part)


def _parts() -> list[_Part]:
    def extra(name: str) -> str:
        return f'pip install ".[{name}]"'

    base = "pip install --force-reinstall ."
    gpu, get_dali = find_gpu(), extra(f"train,{extra_for_gpu('dali')}")
    has_only_rtx = find_spec("tensorrt_rtx") and not find_spec("tensorrt")
    tensorrt = "tensorrt" if gpu and not has_only_rtx else "tensorrt_rtx"
    get_tensorrt = extra(extra_for_gpu("tensorrt") if gpu else "tensorrt-rtx")
    get_pycuda = f'{extra("pycuda")} "cuda-bindings=={gpu.cuda if gpu else 13}.*"'
    if describe_jetson():
        get_tensorrt = (
            "sudo apt install nvidia-jetpack && python3 -m venv --system-site-packages .venv"
        )
        get_pycuda = f"PATH=/usr/local/cuda/bin:$PATH {get_pycuda}"
    get_onnx, get_torch = command_for_all_cores() or base, get_dali if gpu else extra("train")
    return [
        _Part("photos", (), ("numpy", "opencv-python-headless", "pillow"), "photos", base),
        _Part("ONNX files", (), ("onnx", "onnxruntime"), "onnx_runtime", get_onnx),
        _Part("training", ("torch", "lightning"), ("torch", "timm"), "training", get_torch),
        _Part("kernels", ("torch", "numba"), ("numba", "numba-cuda"), "kernels", get_torch),
        _Part("DALI", ("torch", "numba", "nvidia.dali"), (), "dali", get_dali),
        _Part("engine build", (tensorrt,), (), "engine_build", get_tensorrt),
        _Part(
            "engine run",
            (tensorrt, "pycuda", "cuda.bindings"),
            ("pycuda", "cuda-bindings"),
            "engine_run",
            get_pycuda,
        ),
    ]


def _examine(part: _Part) -> Finding:
    if missing := [module for module in part.modules if not _is_installed(module)]:
        return Finding(part.name, "absent", f"not installed: {', '.join(missing)}", part.mend)
    found = (next(iter(metadata.distributions(name=name)), None) for name in part.packages)
    versions = ", ".join(f"{package.name} {package.version}" for package in found if package)
    suffix = f" ({versions})" if versions else ""
    # In a process of its own, since a library may crash, and not only raise.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            works, detail = pool.submit(_attempt, part.self_test).result()
        except BrokenProcessPool:
            works, detail = False, "it crashed"
    if works:
        return Finding(part.name, "works", detail + suffix)
    return Finding(part.name, "broken", detail + suffix, part.mend)


def _attempt(self_test: str) -> tuple[bool, str]:
    try:
        from wheatedge.system.doctor import self_tests

        return True, getattr(self_tests, self_test)()
    except Exception as error:  # A broken library may raise anything, and that is the finding.
        return False, (str(error).strip().splitlines() or [type(error).__name__])[0]


def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))
