"""One model's result in the training race, at a threshold chosen on val."""

from dataclasses import dataclass
from typing import NamedTuple

from wheatedge.data.dataset import Dataset
from wheatedge.evaluation.scoring import evaluate_detector
from wheatedge.inference.detector import Detector
from wheatedge.metrics.scores import Scores


class CurvePoint(NamedTuple):
    minutes: float
    ap50: float
    ada: float


@dataclass(frozen=True)
class TrainingResult:
    name: str
    start: str
    """The weights that it began from."""
    minutes: float
    """Wall time from reading the data to the last saved weights."""
    weights: str
    threshold: float
    nms_iou: float | None
    scores: dict[str, Scores]
    """By split."""
    curve: list[CurvePoint]
    """On val, as training went."""
    data_wait_share: float | None = None


def score_held_out(detector: Detector, dataset: Dataset) -> dict[str, Scores]:
    """Scores on val, and on test where the data has it."""
    present = {sample.split for sample in dataset.samples}
    splits = [name for name in ("val", "test") if name in present]
    return {name: evaluate_detector(detector, dataset.split(name)).overall for name in splits}
