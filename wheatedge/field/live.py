"""Counting from a live camera, into files that a power cut leaves whole."""

import csv
import itertools
import json
import os
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from wheatedge.errors import WheatedgeError
from wheatedge.field.options import CountOptions
from wheatedge.field.settings import record_of
from wheatedge.field.tables import DETECTION_COLUMNS, detection_cells
from wheatedge.inference.detector import Detector
from wheatedge.system import tegrastats
from wheatedge.tables import Row
from wheatedge.video.camera import Camera, Frame
from wheatedge.video.counter import VideoCounter
from wheatedge.video.ground import Head
from wheatedge.video.heads import as_detections

FIRST_FRAME_SECONDS = 15
_LOG_COLUMNS = "time count heads_per_m2 fps dropped latency_ms watts check"
_ARRIVALS_KEPT, _LATENCIES_KEPT = 2000, 10_000
Append = Callable[[Iterable[Sequence[object]]], None]


def count_live(
    source: str,
    out: Path,
    detector: Detector,
    options: CountOptions,
    stop: threading.Event,
    show: Callable[[Row], object],
) -> str:
    """Count until `stop` is set, and return a summary. `show` is given each row of the log."""
    detector.require_trained()
    with closing(Camera(source)) as camera:
        deadline = time.monotonic() + FIRST_FRAME_SECONDS
        while (frame := camera.next_frame(0.2)) is None:
            if stop.is_set() or time.monotonic() > deadline:
                raise WheatedgeError(
                    f"No picture came from camera {camera.name}: check that it is on and not in "
                    "use, and that any address and password are right."
                )
        folder = _new_run_folder(out)
        record = record_of(detector, options) | {"source": camera.name}
        (folder / "run.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        with (
            _table(folder / "log.csv", _LOG_COLUMNS.split()) as log,
            _table(folder / "detections.csv", ["head", "time", *DETECTION_COLUMNS]) as write_heads,
            tegrastats.sampling() as readings,
            closing((run := _Run(camera, detector, options, write_heads, frame)).counter),
        ):
            for path in (folder / "run.json", folder, out, out.parent):
                _sync(path)
            while True:
                run.count_for_a_second(stop)
                if is_last := stop.is_set():
                    run.keep(run.counter.flush())
                watts = [each.watts for _, each in readings if each.watts is not None]
                readings.clear()
                row = run.row(round(statistics.mean(watts), 2) if watts else None)
                log([[*row.values()]])
                show(row)
                if is_last:
                    return run.summary(folder)


class _Run:
    def __init__(
        self, camera: Camera, detector: Detector, options: CountOptions, write: Append, first: Frame
    ) -> None:
        self.counter = VideoCounter(detector, options.mm_per_pixel)
        self._camera, self._write, self._class_names = camera, write, detector.info.class_names
        self._frame_area = options.area_m2(first.pixels[..., 0].size)
        self._arrivals: deque[float] = deque(maxlen=_ARRIVALS_KEPT)
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._latency: int | None = None
        self._fps = 0.0
        self._add(first)

    def count_for_a_second(self, stop: threading.Event) -> None:
        counter, began = self.counter, time.monotonic()
        frames, keyframes, self._latency = counter.frames, counter.keyframes, None
        while time.monotonic() < began + 1 and not stop.is_set():
            if frame := self._camera.next_frame(0.25):
                self._add(frame)
            else:
                self.keep(counter.flush())
        if counter.keyframes == keyframes:  # Or a slow camera's new ground would wait unsaved.
            self.keep(counter.flush(wait=False))
        self._fps = (counter.frames - frames) / max(time.monotonic() - began, 1e-3)

    def keep(self, heads: list[Head]) -> None:
        if heads:
            cells, now = detection_cells(as_detections(heads), self._class_names), _now()
            self._write([head.number, now, *row] for head, row in zip(heads, cells, strict=True))
            age = min(self.counter.frames - heads[0].frame, len(self._arrivals))
            self._latency = round(1000 * (time.monotonic() - self._arrivals[-age]))
            self._latencies.append(self._latency)

    def row(self, watts: float | None) -> Row:
        counter = self.counter
        area = (self._frame_area or 0) * counter.area_in_frames
        density = round(counter.count / area, 2) if area else None
        reasons = [counter.withheld, *counter.checks, "no picture" * self._camera.is_silent]
        check = "; ".join(filter(None, reasons)) or None
        rates = round(self._fps, 1), self._camera.dropped, self._latency, watts
        cells = _now(), counter.count, density, *rates, check
        return dict(zip(_LOG_COLUMNS.split(), cells, strict=True))

    def summary(self, folder: Path) -> str:
        counter, latencies = self.counter, sorted(self._latencies)
        lines = [
            f"{counter.count:,} heads in {counter.frames:,} frames, with "
            f"{self._camera.dropped:,} more dropped: see {folder}"
        ]
        if latencies:
            median, high = (latencies[int(share * len(latencies))] for share in (0.5, 0.95))
            lines.append(f"From frame to saved count took {median} ms, and {high} ms at p95.")
        if reasons := "; ".join(filter(None, [counter.withheld, *counter.checks])):
            lines.append(f"Check: {reasons}.")
        return "\n".join(lines)

    def _add(self, frame: Frame) -> None:
        self._arrivals.append(frame.arrived)
        self.keep(self.counter.add(frame.pixels))


def _new_run_folder(out: Path) -> Path:
    """Numbered, as a board with no clock battery starts at the same time after every power cut."""
    out.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := out / f"run-{number:03}").mkdir()
            break
    return folder


@contextmanager
def _table(path: Path, columns: list[str]) -> Iterator[Append]:
    """Yield a function that adds rows, and returns when they are on the disk."""
    with path.open("x", encoding="utf-8", newline="", buffering=1 << 20) as file:

        def append(rows: Iterable[Sequence[object]]) -> None:
            csv.writer(file).writerows(rows)
            file.flush()
            os.fsync(file.fileno())

        append([columns])
        yield append


def _sync(path: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")
