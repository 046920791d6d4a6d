"""Any ONNX graph to a TensorRT plan, through calls that TensorRT 10.3 and 11 share."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.gpu import TensorRT, find_tensorrt
from wheatedge.files import cache_folder, replacing
from wheatedge.system.device import find_gpu

WORKSPACE_MIB = 2048
"""A Jetson's GPU shares 8 GB with the system, and TensorRT's own default is all of it."""

ShapeRange = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]


def compile_plan(
    onnx_bytes: bytes, shapes: Mapping[str, ShapeRange], workspace_mib: int = WORKSPACE_MIB
) -> bytes:
    """`shapes` holds the smallest, tuned-for and largest shape of each input that can vary."""
    tensorrt = find_tensorrt()
    api = tensorrt.api
    builder = tensorrt.start("Builder")
    # Strongly typed, so precision comes from the graph: TensorRT 11 has no other way.
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, tensorrt.logger)
    if not parser.parse(onnx_bytes):
        reason = " ".join(parser.get_error(0).desc().split()).rstrip(".")
        raise WheatedgeError(f"{tensorrt.name} could not read the graph: {reason}.")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    if tensorrt.is_rtx and (gpu := find_gpu()):
        # Left to itself it builds for a few GPUs, which need not include this one.
        known = api.ComputeCapability
        config.num_compute_capabilities = 1
        target = getattr(known, f"SM{gpu.capability.replace('.', '')}", known.CURRENT)
        if not config.set_compute_capability(target, 0):
            raise tensorrt.failure(f"build for {gpu}, so install TensorRT itself")
    if shapes:
        profile = builder.create_optimization_profile()
        for name, shape_range in shapes.items():
            profile.set_shape(name, *shape_range)
        config.add_optimization_profile(profile)

    console = Console(stderr=True)
    with (
        # tensorrt-rtx times no kernels while it builds.
        nullcontext() if tensorrt.is_rtx else _timing_cache(tensorrt, config),
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        monitor = config.progress_monitor = _monitor(api, progress)
        tensorrt.forget_errors()
        plan = builder.build_serialized_network(network, config)
    if monitor.interrupted:
        raise KeyboardInterrupt
    if plan is None:
        raise tensorrt.failure("build the engine")
    return bytes(plan)


@contextmanager
def _timing_cache(tensorrt: TensorRT, config: Any) -> Iterator[None]:
    """One file for each GPU and TensorRT, shared by all models: many layers recur."""
    machine = hashlib.sha256(f"{tensorrt.name} {find_gpu()}".encode()).hexdigest()[:16]
    path = cache_folder() / f"tensorrt-{machine}.timing"
    cache = config.create_timing_cache(path.read_bytes() if path.is_file() else b"")
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    yield
    # A read-only home costs only the next build's time.
    with suppress(OSError), replacing(path) as temporary:
        temporary.write_bytes(bytes(cache.serialize()))


def _monitor(api: Any, progress: Progress) -> Any:
    """Shows TensorRT's nested phases as bars."""
    bars: dict[str, TaskID] = {}

    class Monitor(api.IProgressMonitor):
        interrupted = False

        def phase_start(self, name: str, parent: str | None, steps: int) -> None:
            bars[name] = progress.add_task(name, total=steps)

        def step_complete(self, name: str, step: int) -> bool:
            # TensorRT swallows exceptions, and stops only if it is told False.
            try:
                progress.update(bars[name], completed=step + 1)
            except KeyboardInterrupt:
                self.interrupted = True
            return not self.interrupted

        def phase_finish(self, name: str) -> None:
            progress.remove_task(bars.pop(name))

    return Monitor()
