"""Each part of wheatedge: whether it is there, whether it works, and the command that mends it."""

from collections.abc import Callable, Iterator
from importlib import metadata
from importlib.util import find_spec
from typing import Literal, NamedTuple

from wheatedge.system.device import find_gpu
from wheatedge.system.doctor import trials
from wheatedge.system.machine import describe_jetson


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
    trial: Callable[[], str]
    mend: str


def examine() -> Iterator[Finding]:
    """An optional part that is absent is no fault: a field device needs few of them."""
    for part in _parts():
        if part.trial is trials.engine_run and not find_gpu():
            yield Finding(part.name, "not run", "no NVIDIA GPU was found")
        else:
            yield _examine(part)


def _parts() -> list[_Part]:
    def extra(name: str) -> str:
        return f'pip install ".[{name}]"'

    base = "pip install --force-reinstall ."
    tensorrt, get_tensorrt, get_pycuda = "tensorrt", extra("tensorrt"), extra("pycuda")
    if not find_gpu() or (find_spec("tensorrt_rtx") and not find_spec("tensorrt")):
        tensorrt, get_tensorrt = "tensorrt_rtx", extra("tensorrt-rtx")
    if jetson := describe_jetson():
        get_tensorrt = (
            "sudo apt install nvidia-jetpack && python3 -m venv --system-site-packages .venv"
        )
        # JetPack 6 has CUDA 12, and JetPack 7 has 13.
        cuda = 12 if (jetson["jetson_linux"] or "").startswith("36.") else 13
        get_pycuda = f'PATH=/usr/local/cuda/bin:$PATH {get_pycuda} "cuda-bindings=={cuda}.*"'
    get_kernels = extra("train,dali" if find_gpu() else "train")
    return [
        _Part("photos", (), ("numpy", "opencv-python-headless", "pillow"), trials.photos, base),
        _Part("ONNX files", (), ("onnx", "onnxruntime"), trials.onnx_runtime, base),
        _Part(
            "training", ("torch", "lightning"), ("torch", "timm"), trials.training, extra("train")
        ),
        _Part("kernels", ("torch", "numba"), ("numba", "numba-cuda"), trials.kernels, get_kernels),
        _Part("DALI", ("torch", "numba", "nvidia.dali"), (), trials.dali, extra("train,dali")),
        _Part("engine build", (tensorrt,), (), trials.engine_build, get_tensorrt),
        _Part(
            "engine run",
            (tensorrt, "pycuda", "cuda.bindings"),
            ("pycuda", "cuda-bindings"),
            trials.engine_run,
            get_pycuda,
        ),
    ]


def _examine(part: _Part) -> Finding:
    if missing := [module for module in part.modules if not _is_installed(module)]:
        return Finding(part.name, "absent", f"not installed: {', '.join(missing)}", part.mend)
    found = (next(iter(metadata.distributions(name=name)), None) for name in part.packages)
    versions = ", ".join(f"{package.name} {package.version}" for package in found if package)
    suffix = f" ({versions})" if versions else ""
    try:
        return Finding(part.name, "works", part.trial() + suffix)
    except Exception as error:  # A broken library may raise anything, and that is the finding.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        return Finding(part.name, "broken", reason + suffix, part.mend)


def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))
