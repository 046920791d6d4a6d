"""From models, sizes, batches and precisions to a result for each combination."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import onnx

from wheatedge.bench.latency.case import Case, Timing
from wheatedge.bench.latency.subjects import closed_shape
from wheatedge.bundled import locate
from wheatedge.data.images import image_size
from wheatedge.errors import WheatedgeError
from wheatedge.export.build import LARGEST_BATCH, build_engine
from wheatedge.export.compile import compile_plan
from wheatedge.export.onnx_model import metadata_of, read_proto
from wheatedge.export.precision import check_choices, convert
from wheatedge.export.runtime.engine_file import record_path
from wheatedge.export.runtime.gpu import check_engine_device, require_gpu
from wheatedge.export.runtime.open import require_file
from wheatedge.export.source import load_source
from wheatedge.model.architecture import MAX_SIZE, PRESETS
from wheatedge.model_info import METADATA_KEY
from wheatedge.system.device import gpu_index, parse_device
from wheatedge.system.machine import describe_machine, name_machine

METHOD = (
    "Each case runs in a fresh process. Each loop warms up for 0.5 s, then runs for its time and "
    "at least 10 times, one run after another. An engine's network time is between CUDA events, "
    "without copies, with a CUDA graph where the settings say so, and with CUDA's default way of "
    "waiting; elsewhere it is the wall time of the call. trtexec warms up for 0.2 s and runs for "
    "3 s; its nearest figure is GPU Compute Time, with CUDA graphs on and transfers off. Frame "
    "and photo times are wall times through the detector, copies included."
)
_ENGINES = (".engine", ".plan", ".trt")
_LONGEST_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Sweep:
    """Empty sizes or precisions leave each model as it is."""

    sizes: Sequence[int] = ()
    batches: Sequence[int] = (1,)
    precisions: Sequence[str] = ()
    target: str = "cpu"


def bench_latency(
    models: Sequence[str | Path],
    sweep: Sweep = Sweep(),
    timing: Timing = Timing(),  # noqa: B008
    say: Callable[[str], object] = lambda _: None,
) -> list[dict[str, Any]]:
    _check(models, sweep, timing)
    machine = describe_machine(gpu_index(timing.device))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        # All are prepared first, so that a wrong file is found before minutes are spent timing.
        cases = [
            case
            for index, model in enumerate(models)
            for case in _cases(str(model), sweep, Path(folder, str(index)))
        ]
        for number, case in enumerate(cases, 1):
            say(f"Timing {case.name} ({number} of {len(cases)})")
            result = _measure_apart(case, timing, Path(folder, f"{number}.json"))
            hardware = name_machine(machine, result["on_gpu"])
            results.append({"hardware": hardware, **result, "machine": machine, "method": METHOD})
    return results


def _check(models: Sequence[str | Path], sweep: Sweep, timing: Timing) -> None:
    check_choices(sweep.precisions, sweep.target)
    parse_device(timing.device)
    for model in models:
        if str(model) not in PRESETS:
            require_file(locate(model), ".safetensors", ".onnx", *_ENGINES)
    are_engines = all(Path(model).suffix.lower() in _ENGINES for model in models)
    if are_engines and (sweep.sizes or sweep.precisions):
        raise WheatedgeError(
            "An engine's size and precision are fixed: sweep its ONNX file instead."
        )
    for name, values, most in (
        ("batch", sweep.batches, LARGEST_BATCH),
        ("size", sweep.sizes, MAX_SIZE),
    ):
        if not all(1 <= value <= most for value in values):
            raise WheatedgeError(f"A {name} must be from 1 to {most}.")
    minutes = 1 if timing.sustained_minutes is None else timing.sustained_minutes
    if not (0 < timing.seconds <= _LONGEST_SECONDS and 0 < 60 * minutes <= _LONGEST_SECONDS):
        raise WheatedgeError("The time to run must be above 0 and at most six hours.")
    if timing.photo:
        image_size(timing.photo)
    if sweep.target == "tensorrt":
        check_engine_device(timing.device)
        require_gpu()


def _cases(model: str, sweep: Sweep, folder: Path) -> Iterator[Case]:
    path, suffix = Path(model), Path(model).suffix.lower()
    if suffix == ".onnx" and METADATA_KEY not in metadata_of(proto := read_proto(path)):
        yield from _foreign_cases(path, proto, sweep, folder)
    elif suffix in _ENGINES:
        is_ours = record_path(path).exists()
        yield from (Case(path.name, model, is_ours, batch) for batch in sweep.batches)
    elif model in PRESETS or sweep.sizes or sweep.precisions or sweep.target == "tensorrt":
        sizes: Sequence[int | None] = sweep.sizes or (None,)
        for size in sizes:
            source = load_source(model, size).model
            for precision in sweep.precisions or [source.info.precision]:
                made = folder / f"{size}-{precision}.onnx"
                convert(source, precision, sweep.target, None).save(made)
                for batch in sweep.batches:
                    timed = made
                    if sweep.target == "tensorrt":
                        timed = folder / f"{size}-{precision}-{batch}.engine"
                        build_engine(made, timed, max_batch=batch)
                    yield Case(path.name, str(timed), True, batch)
    else:
        yield from (Case(path.name, str(locate(model)), True, batch) for batch in sweep.batches)


def _foreign_cases(
    path: Path, proto: onnx.ModelProto, sweep: Sweep, folder: Path
) -> Iterator[Case]:
    """It keeps the precision that it was written in, and whichever dimensions it has fixed."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    declared = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in proto.graph.input
        if each.name not in weights
    }
    if not declared:
        raise WheatedgeError(f"{path} is not an ONNX model with an input.")
    seen = []
    for size, batch in product(sweep.sizes or [Case.size], sweep.batches):
        shapes = {name: closed_shape(shape, batch, size) for name, shape in declared.items()}
        if shapes in seen:
            continue
        seen.append(shapes)
        timed = path
        if sweep.target == "tensorrt":
            ranges = {n: (s, s, s) for n, s in shapes.items() if list(s) != declared[n]}
            timed = folder / f"{size}-{batch}.engine"
            folder.mkdir(exist_ok=True)
            timed.write_bytes(compile_plan(proto.SerializeToString(), ranges))
        yield Case(path.name, str(timed), False, batch, size)


def _measure_apart(case: Case, timing: Timing, answer: Path) -> dict[str, Any]:
    request = {"case": asdict(case), "timing": asdict(timing), "answer": str(answer)}
    command = [sys.executable, "-m", "wheatedge.bench.latency.measure"]
    command.append(json.dumps(request | {"launched": time.time()}))
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not answer.exists():
        said = done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"]
        raise WheatedgeError(f"{case.name} could not be timed: {said[-1]}")
    result = json.loads(answer.read_text(encoding="utf-8"))
    if "error" in result:
        raise WheatedgeError(result["error"])
    return result
