"""From `model.onnx` to `model.engine`, checked on the probe wherever it can run."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from wheatedge.bundled import locate
from wheatedge.errors import WheatedgeError
from wheatedge.export.compile import WORKSPACE_MIB, compile_plan
from wheatedge.export.grid_sample import without_grid_sample
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.base import INPUT_NAME
from wheatedge.export.runtime.engine_file import EngineRecord, digest
from wheatedge.export.runtime.gpu import find_tensorrt
from wheatedge.export.runtime.probe import MOST_IMAGES, Probe
from wheatedge.export.runtime.tensorrt_runtime import TensorRTRuntime
from wheatedge.files import refuse_existing, replacing
from wheatedge.system.device import find_gpu

LARGEST_BATCH = 256


def build_engine(
    source: Path,
    out: Path,
    *,
    max_batch: int = 1,
    tuned_batch: int | None = None,
    workspace_mib: int = WORKSPACE_MIB,
    overwrite: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> EngineRecord:
    """Write an engine for batches of 1 to `max_batch`, fastest at `tuned_batch` (the largest)."""
    tuned_batch = max_batch if tuned_batch is None else tuned_batch
    if not 1 <= tuned_batch <= max_batch <= LARGEST_BATCH:
        raise WheatedgeError(
            f"--max-batch must be from 1 to {LARGEST_BATCH}, and --tuned-batch from 1 to that."
        )
    if out.suffix.lower() != ".engine":
        raise WheatedgeError(f"An engine's name must end in .engine, and {out} does not.")
    refuse_existing(out, overwrite)
    source = locate(source)
    model = OnnxModel.load(source)
    if model.info.precision == "int8" and model.target != "tensorrt":
        raise WheatedgeError(f"{source} is INT8 for the CPU: export it with --target tensorrt.")
    tensorrt = find_tensorrt()
    # Tells a damaged file from a wrong engine, and before minutes are spent on building it.
    model.verify(source)
    # An image for each slot of a batch shows slots that are mixed up, and two show a stale one.
    probe = Probe.record(model.open(), min(max(max_batch, 2), MOST_IMAGES))

    if find_gpu() is None:
        say(f"No GPU was found, so {tensorrt.name} builds the engine without running it.")
    size = model.info.input_size
    smallest, tuned, largest = ((batch, size, size, 3) for batch in (1, tuned_batch, max_batch))
    shapes = {INPUT_NAME: (smallest, tuned, largest)}
    plan = compile_plan(without_grid_sample(model.proto).SerializeToString(), shapes, workspace_mib)
    gpu = str(find_gpu()) if find_gpu() else None
    from_engine = os.path.relpath(source.resolve(), out.parent.resolve())
    record = EngineRecord(
        model.info, probe, from_engine, max_batch, tensorrt.name, gpu, digest(plan)
    )
    if can_run_engines():
        runtime = TensorRTRuntime(plan, record)
        runtime.close()
        record = runtime.record
    elif find_gpu():
        say("The engine cannot run until pycuda is there: wheatedge doctor says how to get it.")
    with replacing(out) as temporary:
        temporary.write_bytes(plan)
        record.save(out)
    state = "unchecked: it has not run, and will be checked when first loaded"
    if record.checked_on:
        state = f"checked on {record.checked_on}"
    say(f"Built {out} ({model.info.precision}, {len(plan) / 1e6:.1f} MB), {state}.")
    return record


def can_run_engines() -> bool:
    return bool(find_gpu() and find_spec("pycuda") and find_spec("cuda"))
