"""`wheatedge.calibrate`: a model's threshold, corrected on a few manually counted photos."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import in_model_classes
from wheatedge.evaluation.evaluate import read_truth
from wheatedge.evaluation.scoring import Evaluation
from wheatedge.export.export import check_out
from wheatedge.export.source import load_source
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import Progress, prefetch
from wheatedge.metrics.scores import Scores, score
from wheatedge.metrics.threshold import unbiased_threshold

_FOLDS = 10


@dataclass(frozen=True)
class Calibration:
    old_threshold: float
    threshold: float
    before: Scores
    after: Scores
    """Cross-validated: each photo is counted at a threshold that was found without it."""


def calibrate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset,
    out: str | os.PathLike[str],
    split: str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Calibration:
    """Write `model` to the ONNX file `out`, with a threshold that suits these counts or boxes.

    By default, `split` is the labels' own val if they have one, and otherwise all but test.
    """
    check_out(Path(out), Path(model), overwrite)
    dataset = read_truth(data, say)
    dataset = dataset.split(split) if split else _not_held_out(dataset)
    source = load_source(os.fspath(model)).model
    dataset, old = in_model_classes(dataset, source.info.class_names), source.info.threshold
    with Detector(source.open(), threshold=0) as detector:
        paths = [sample.path for sample in dataset.samples]
        judged = list(prefetch(detector.judge, paths, detector.threads, progress))
    for path, photo in zip(paths, judged, strict=True):
        if photo.withheld:
            say(f"Left out {path}, which count would not count: {photo.withheld}.")
    samples = tuple(
        s for s, photo in zip(dataset.samples, judged, strict=True) if not photo.withheld
    )
    if sum(sample.heads > 0 for sample in samples) < 2:
        raise WheatedgeError(
            "Calibrating needs two countable photos with heads, and ten are better."
        )
    found = [photo.detections for photo in judged if not photo.withheld]
    before = Evaluation(replace(dataset, samples=samples), found, old)
    threshold = before.calibrated(old).threshold
    replace(source, info=replace(source.info, threshold=threshold)).save(Path(out))
    return Calibration(old, threshold, _counts_at(before, [old] * _FOLDS), _cross_validated(before))


def _not_held_out(dataset: Dataset) -> Dataset:
    """The model may have been trained on the train split beside a val, and test is for reports."""
    if dataset.has_own_val:
        return dataset.split("val")
    if samples := tuple(sample for sample in dataset.samples if sample.split != "test"):
        return replace(dataset, samples=samples)
    raise WheatedgeError(
        "These photos are all in the test split, which would no longer be a fair test: "
        "to calibrate on them anyway, pass --split test."
    )


def _cross_validated(result: Evaluation) -> Scores:
    heads, thresholds = np.array([sample.heads for sample in result.dataset.samples]), []
    for fold in range(min(_FOLDS, len(heads))):
        others = np.flatnonzero(np.arange(len(heads)) % _FOLDS != fold)
        found = [result.scorable[index] for index in others]
        thresholds.append(unbiased_threshold(found, heads[others].tolist(), result.threshold))
    return _counts_at(result, thresholds)


def _counts_at(result: Evaluation, thresholds: list[float]) -> Scores:
    """With a threshold for each fold. Only the counts are scored."""
    counted = [found.above(thresholds[at % _FOLDS]) for at, found in enumerate(result.scorable)]
    return score(counted, [replace(s, count=s.heads) for s in result.dataset.samples], 0)
