"""Time one case. It runs in a process of its own, so start-up and peak memory are its own too."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import cv2
import numpy as np

from wheatedge.bench.latency.case import Case, Timing
from wheatedge.bench.latency.statistics import percentiles, power, slowdown, timeline
from wheatedge.bench.latency.subjects import Subject, open_subject
from wheatedge.bench.stopwatch import Stopwatch
from wheatedge.data.images import image_size, read_image
from wheatedge.data.synthetic import LENGTH_TO_BOX_SIDE, draw_field
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.detector import Detector
from wheatedge.system import tegrastats
from wheatedge.system.machine import peak_memory_mb

WARM_UP_SECONDS = 0.5
LEAST_RUNS = 10
_HEADS = 40
_STAGES = ("preprocess", "inference", "postprocess")


def measure(case: Case, timing: Timing, launched: float) -> dict[str, Any]:
    """`launched` is the clock's time when this process was asked for."""
    subject = open_subject(case, timing.threads, timing.device)
    subject.call()
    startup = time.time() - launched
    shape = max((array.shape for array in subject.inputs.values()), key=len)

    seconds = 60 * timing.sustained_minutes if timing.sustained_minutes else timing.seconds
    with tegrastats.sampling() as readings:
        ends, milliseconds = _repeat(subject.time_network, seconds).T
    start = ends[0] - milliseconds[0] / 1000
    readings = [(at - start, reading) for at, reading in readings if at >= start]
    rate = shape[0] * len(ends) / (ends[-1] - start)
    network = percentiles(milliseconds)

    runtime = subject.runtime
    stages = _stages(runtime, timing) if runtime and case.batch == 1 else {}
    headline = stages.pop("frame", network)
    return {
        "model": case.name,
        "library": subject.library,
        "device": subject.device,
        "on_gpu": subject.device != "cpu",
        "precision": runtime.info.precision if runtime else None,
        "trained": runtime.info.trained if runtime else None,
        "size": max(shape[1:], default=1),
        "batch": shape[0],
        "timed": "frame to boxes" if stages else "network alone",
        **headline,
        "network": network,
        **stages,
        "images_per_second": _overlapped(subject, shape[0], timing) if subject.engine else rate,
        "startup_s": startup,
        "peak_memory_mb": peak_memory_mb(),
        "gpu_memory_mb": subject.engine.memory_bytes / 1e6 if subject.engine else None,
        "settings": subject.settings,
        "power": power(readings, rate),
        "slowdown": slowdown(milliseconds) if timing.sustained_minutes else None,
        "timeline": timeline(ends - start, milliseconds, readings),
    }


def _repeat(work: Callable[[], Any], seconds: float) -> np.ndarray:
    """Warm up, then give a row for each run: when it ended, and the numbers that it returned."""
    rows: list[tuple[float, Any]] = []
    for duration, least in ((min(WARM_UP_SECONDS, seconds), 2), (seconds, LEAST_RUNS)):
        rows, deadline = [], perf_counter() + duration
        while len(rows) < least or rows[-1][0] < deadline:
            numbers = work()
            rows.append((perf_counter(), numbers))
    return np.column_stack([np.array(column) for column in zip(*rows, strict=True)])


def _stages(runtime: Runtime, timing: Timing) -> dict[str, Any]:
    """Through the detector that users call: from a decoded frame, then from a photo's file."""
    info, stopwatch = runtime.info, Stopwatch(runtime)

    def run(detector: Detector, load: Callable[[], np.ndarray]) -> list[float]:
        stopwatch.spans.clear()
        start = perf_counter()
        image = load()
        loaded = perf_counter()
        detector(image)
        end = perf_counter()
        before = stopwatch.spans[0][0] - loaded
        inside = sum(left - entered for entered, left in stopwatch.spans)
        parts = end - start, loaded - start, before, inside, end - loaded - before - inside
        return [1000 * part for part in parts]

    def loop(detector: Detector, load: Callable[[], np.ndarray]) -> list[dict[str, float]]:
        columns = _repeat(lambda: run(detector, load), timing.seconds).T[1:]
        return [percentiles(column) for column in columns]

    length = LENGTH_TO_BOX_SIDE * info.object_size
    frame = draw_field(info.input_size, _HEADS, head_length=length)[0]
    total, _, *parts = loop(Detector(stopwatch, scale=1), lambda: frame)
    stages = {"frame": total, **dict(zip(_STAGES, parts, strict=True))}

    with tempfile.TemporaryDirectory() as folder:
        path = Path(timing.photo or Path(folder, "photo.jpg"))
        if not timing.photo:
            drawn = draw_field(info.source_size, _HEADS, head_length=length / info.source_scale)[0]
            cv2.imwrite(str(path), drawn[..., ::-1])
        detector = Detector(stopwatch, scale=None if timing.photo else info.source_scale)
        total, *parts = loop(detector, lambda: read_image(path))
        photo = {
            "size": image_size(path),
            "drawn": not timing.photo,
            "passes": len(stopwatch.spans),
        }
    parts_by_name = dict(zip(("decode", *_STAGES), parts, strict=True))
    return stages | {"photo": {**total, **photo, **parts_by_name}}


def _overlapped(subject: Subject, batch: int, timing: Timing) -> float:
    """Images a second from host to host, with every lane of the engine fed by its own thread."""
    lanes = subject.engine.lanes

    def rate(_: int) -> float:
        ends = _repeat(lambda: subject.call() or 0, timing.seconds)[:, 0]
        return batch * (len(ends) - 1) / (ends[-1] - ends[0])

    with ThreadPoolExecutor(lanes) as pool:
        return sum(pool.map(rate, range(lanes)))


def main() -> None:
    request = json.loads(sys.argv[1])
    try:
        with explain_missing_extra():
            case, timing = Case(**request["case"]), Timing(**request["timing"])
            answer = measure(case, timing, request["launched"])
    except (WheatedgeError, OSError) as error:
        answer = {"error": str(error)}
    # Not on stdout, where the libraries under test may write.
    Path(request["answer"]).write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    main()
