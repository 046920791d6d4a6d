"""Ultralytics' tracker, with rules for counting its tracks that are tuned on validation passes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wheatedge.bench.detectors.yolo import export_onnx, load_yolo
from wheatedge.bench.video.passes import HEIGHT, WIDTH

_STRIDE = 32
_SCORES, _LENGTHS = np.arange(0.1, 0.8, 0.01), range(1, 31)


class Tracks(NamedTuple):
    """Each field has a value for each track."""

    length: np.ndarray
    score: np.ndarray
    crossings: np.ndarray
    """1 if it crossed the frame's middle forwards, and -1 if backwards. A head that starts the
    video beyond the middle, or ends it short of the middle, is taken to have crossed."""


Rule = Callable[[Tracks, np.ndarray], int]
RULES: dict[str, Rule] = {
    "distinct tracks": lambda tracks, kept: int(kept.sum()),
    "net crossings of a line": lambda tracks, kept: int(tracks.crossings[kept].sum()),
}


class Tracker:
    def __init__(self, weights: Path, scale: float, name: str, stride: int, scratch: Path) -> None:
        """The network sees whole frames at `scale`, through ONNX Runtime as ours does."""
        size = [_STRIDE * int(np.ceil(side * scale / _STRIDE)) for side in (HEIGHT, WIDTH)]
        (scratch / "peer.onnx").write_bytes(export_onnx(weights, size))
        self._model = load_yolo(scratch / "peer.onnx")
        self._options = {"imgsz": size, "tracker": name, "vid_stride": stride}

    def __call__(self, video: Path) -> Tracks:
        sightings = defaultdict(list)
        results = self._model.track(video, stream=True, verbose=False, **self._options)
        for frame, result in enumerate(results):
            if result.boxes.is_track:
                for _, top, _, bottom, track, score, _ in result.boxes.data.tolist():
                    sightings[track].append((frame, top + bottom > HEIGHT, score))
        rows = []
        for seen in sightings.values():
            (first, was_ahead, _), (last, is_ahead, _) = seen[0], seen[-1]
            # A track takes a frame or two to be confirmed.
            crossings = (was_ahead or first <= 2) - (is_ahead and last < frame - 2)
            rows.append((len(seen), np.mean([score for *_, score in seen]), crossings))
        return Tracks(*np.reshape(rows, (-1, 3)).T)


def tuned(rule: Rule, passes: Sequence[Tracks], truths: Sequence[int]) -> Callable[[Tracks], int]:
    """The rule, with the least length and mean score of a track that count these passes best."""

    def counter(length: int, score: float) -> Callable[[Tracks], int]:
        return lambda tracks: rule(tracks, (tracks.length >= length) & (tracks.score >= score))

    return min(
        (counter(*least) for least in product(_LENGTHS, _SCORES)),
        key=lambda count: np.abs(np.subtract([*map(count, passes)], truths)).sum(),
    )
