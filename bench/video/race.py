"""Counting simulated passes, raced against Ultralytics' tracker."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import numpy as np

from wheatedge.bench.stopwatch import Stopwatch
from wheatedge.bench.video.passes import Pass, film
from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.open import open_runtime
from wheatedge.inference.detector import Detector
from wheatedge.video.counter import VideoCounter
from wheatedge.video.file import VideoFile

_FIRST_SEED = {"val": 0, "test": 100}
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Entry:
    name: str
    counts: list[int]
    frames_per_second: float | None = None
    """Decoding included."""
    network_passes_per_frame: float | None = None

    def error(self, other: "Entry") -> float:
        """The passes' absolute differences from another's counts, over that one's total."""
        return np.abs(np.subtract(self.counts, other.counts)).sum() / max(1, sum(other.counts))


def race(
    model: Path, dataset: Dataset, passes: int, peer: Path | None, tracker: str, stride: int
) -> tuple[list[Entry], bool]:
    """The labels, the still scenes' count and each way of counting; and whether a GPU was used."""
    if peer and not peer.is_file():
        raise WheatedgeError(f"There are no weights at {peer}.")
    stopwatch = Stopwatch(open_runtime(model))
    with tempfile.TemporaryDirectory() as name, Detector.at_training_scale(stopwatch) as detector:
        scratch = Path(name)

        def filmed(split: str) -> list[Pass]:
            seeds = range(_FIRST_SEED[split], _FIRST_SEED[split] + passes)
            samples = dataset.split(split).samples
            return [film(scratch / f"{seed}.mp4", samples, seed) for seed in seeds]

        test = filmed("test")
        still = [each.in_view(detector(each.scene).boxes_xyxy) for each in test]
        entries = [Entry("labels", _labelled(test)), Entry("the still scene", still)]
        for title, ours in (("wheatedge", detector), ("wheatedge, own scale", Detector(stopwatch))):
            stopwatch.spans.clear()
            counts, rate = _timed(lambda video, ours=ours: _count(video, ours), test)  # type: ignore[misc]
            work = len(stopwatch.spans) / sum(each.frames for each in test)
            entries.append(Entry(title, counts, rate, work))
        if peer:
            from wheatedge.bench.video.peer import RULES, Tracker, tuned

            track, val = (
                Tracker(peer, detector.info.source_scale, tracker, stride, scratch),
                filmed("val"),
            )
            val_tracks = [track(each.video) for each in val]
            tracks, rate = _timed(track, test)
            for title, rule in RULES.items():
                counts = [*map(tuned(rule, val_tracks, _labelled(val)), tracks)]
                entries.append(Entry(f"{peer.stem}, {title}", counts, rate, 1 / stride))
        return entries, detector.device != "cpu"


def _labelled(passes: Sequence[Pass]) -> list[int]:
    return [each.in_view(each.labelled_xyxy) for each in passes]


def _count(video: Path, detector: Detector) -> int:
    counter = VideoCounter(detector)
    for frame in VideoFile(video):
        counter.add(frame)
    counter.flush()
    return counter.count


def _timed(work: Callable[[Path], _Result], passes: Sequence[Pass]) -> tuple[list[_Result], float]:
    start = perf_counter()
    results = [work(each.video) for each in passes]
    return results, sum(each.frames for each in passes) / (perf_counter() - start)
