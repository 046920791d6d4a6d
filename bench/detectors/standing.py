"""What an entrant reached, judged by the one evaluator at thresholds chosen on val."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.detections import Detections
from wheatedge.metrics.scores import Scores, score

Predict = Callable[[Sequence[Sample]], list[Detections]]


class Moment(NamedTuple):
    minutes: float
    ap50: float
    ada: float


@dataclass(frozen=True)
class Standing:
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
    curve: list[Moment]
    """On val, as training went."""
    data_wait_share: float | None = None


def score_held_out(predict: Predict, dataset: Dataset, threshold: float) -> dict[str, Scores]:
    """Scores on val, and on test where the data has it."""
    present = {sample.split for sample in dataset.samples}
    splits = {name: dataset.split(name).samples for name in ("val", "test") if name in present}
    return {name: score(predict(samples), samples, threshold) for name, samples in splits.items()}
