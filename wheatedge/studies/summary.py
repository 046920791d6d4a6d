"""Each arm's scores over its seeds, with confidence intervals, and what its network costs."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from wheatedge.data.synthetic import draw_field
from wheatedge.export.runtime.open import open_runtime
from wheatedge.model.file import load_network
from wheatedge.studies.definition import Study
from wheatedge.studies.trial import SplitScores, Trial
from wheatedge.timing import median_ms

METRICS = {
    "ap50": "AP50",
    "ap": "AP",
    "ada": "ADA",
    "count_mae": "count error",
    "recall": "recall",
    "overlap_recall": "recall, overlapping",
    "covered_recall": "recall, covered",
}
_TIMING_SECONDS = 2


@dataclass(frozen=True)
class Interval:
    mean: float
    margin: float | None
    """Half of Student's 95% interval; None from one seed."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Interval":
        if len(values) < 2:
            return cls(values[0], None)
        margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
        return cls(float(np.mean(values)), float(margin))

    def is_apart_from(self, other: "Interval") -> bool:
        if self.margin is None or other.margin is None:
            return False
        return abs(self.mean - other.mean) > self.margin + other.margin


@dataclass(frozen=True)
class Row:
    model: str
    arm: str
    weights: str
    """What it started from."""
    training: str
    seeds: list[int]
    scores: dict[str, dict[str, Interval]]
    """By split, then by metric."""
    control: int
    """The row that it is compared with: the first arm on the same model."""
    paper: float | None
    parameters: int
    latency_ms: float


def summarise(study: Study, trials: Sequence[Trial]) -> list[Row]:
    """One row for each arm and model, from finished trials."""
    arms: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        arms[trial.model, trial.arm].append(trial)
    costs = _costs([seeds[0] for seeds in arms.values()])
    rows: list[Row] = []
    controls: dict[str | None, int] = {}
    for ((model, arm), seeds), cost in zip(arms.items(), costs, strict=True):
        # Arms that name their own models are compared with one another.
        control = controls.setdefault(None if "model" in study.arms[arm] else model, len(rows))
        scores = _intervals([trial.scores() or {} for trial in seeds])
        saved = seeds[0].folder.saved()
        weights, settings = saved["model"]["weights"], saved["settings"]
        length = "{epochs} epochs" if settings["epochs"] else "{minutes} minutes"
        training = f"{{size}} px, batch {{batch_size}}, {length}".format(**settings)
        numbers, paper = [trial.seed for trial in seeds], study.published(arm, model)
        rows.append(Row(model, arm, weights, training, numbers, scores, control, paper, *cost))
    return rows


def _intervals(runs: list[SplitScores]) -> dict[str, dict[str, Interval]]:
    scores: dict[str, dict[str, Interval]] = {}
    for split in filter(lambda split: all(split in run for run in runs), runs[0]):
        scores[split] = {}
        for metric in METRICS:
            if values := [value for run in runs if (value := run[split][metric]) is not None]:
                scores[split][metric] = Interval.of(values)
    return scores


def _costs(trials: list[Trial]) -> list[tuple[int, float]]:
    """Parameters, and torch's milliseconds for one image. Arms of one shape are timed once."""
    shapes, parameters = [], {}
    passes: dict[str, Callable[[], object]] = {}
    for trial in trials:
        saved = trial.folder.saved()
        size = saved["settings"]["size"]
        shapes.append(shape := json.dumps([saved["model"], size]))
        if shape not in passes:
            network = load_network(trial.folder.model)[0]
            parameters[shape] = sum(weight.numel() for weight in network.parameters())
            frame = draw_field(size, heads=45, seed=0)[0][None]
            passes[shape] = partial(open_runtime(trial.folder.model).run, frame)
    times = median_ms(passes, _TIMING_SECONDS)
    return [(parameters[shape], times[shape]) for shape in shapes]
