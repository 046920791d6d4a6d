"""Each arm's scores over its seeds, with confidence intervals, and what its network costs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from wheatedge.data.dataset import grouped
from wheatedge.data.synthetic import draw_field
from wheatedge.export.runtime.open import open_runtime
from wheatedge.metrics.comparison import Interval, differences
from wheatedge.model.file import load_network, read_info
from wheatedge.studies.definition import Study
from wheatedge.studies.replicate import Replicate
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
class ArmResult:
    model: str
    arm: str
    weights: str
    """What it started from."""
    training: str
    seeds: list[int]
    scores: dict[str, dict[str, Interval]]
    """By split, then by metric. The intervals cover the seeds alone."""
    differences: dict[str, dict[str, Interval]]
    """Its scores less its control's, paired by seed and by image. The intervals cover both."""
    control: int
    """The row that it is compared with: the first arm on the same model."""
    paper: float | None
    parameters: int
    latency_ms: float


def summarise(study: Study, replicates: Sequence[Replicate]) -> list[ArmResult]:
    """One row for each arm and model, from finished replicates."""
    arms = grouped(replicates, lambda each: (each.model, each.arm))
    costs = _costs([seeds[0] for seeds in arms.values()])
    rows: list[ArmResult] = []
    controls: dict[str | None, int] = {}
    for ((model, arm), seeds), cost in zip(arms.items(), costs, strict=True):
        # Arms that name their own models are compared with one another.
        control = controls.setdefault(None if "model" in study.arms[arm] else model, len(rows))
        scores, gains = _scores(seeds), _gains(seeds, list(arms.values())[control])
        saved = seeds[0].folder.saved()
        weights, settings = saved["model"]["weights"], saved["settings"]
        length = "{epochs} epochs" if settings["epochs"] else "{minutes} minutes"
        training = f"{{size}} px, batch {{batch_size}}, {length}".format(**settings)
        numbers, paper = [replicate.seed for replicate in seeds], study.published(arm, model)
        rows.append(
            ArmResult(model, arm, weights, training, numbers, scores, gains, control, paper, *cost)
        )
    return rows


def _scores(replicates: list[Replicate]) -> dict[str, dict[str, Interval]]:
    runs = [replicate.scores() or {} for replicate in replicates]
    scores: dict[str, dict[str, Interval]] = {split: {} for split in runs[0]}
    for split, metric in product(scores, METRICS):
        if values := [value for run in runs if (value := run[split][0][metric]) is not None]:
            scores[split][metric] = Interval.of(values)
    return scores


def _gains(arm: list[Replicate], control: list[Replicate]) -> dict[str, dict[str, Interval]]:
    pairs = [
        (a.scores() or {}, b.scores() or {})
        for a, b in product(arm, control)
        if a.seed == b.seed and a is not b
    ]
    gains = {}
    for split in pairs[0][0] if pairs else ():
        found = differences(
            [a[split] for a, _ in pairs], [b[split] for _, b in pairs], list(METRICS)
        )
        # One seed cannot show the chance in training.
        gains[split] = found if pairs[1:] else {k: Interval(v.mean, None) for k, v in found.items()}
    return gains


def _costs(replicates: list[Replicate]) -> list[tuple[int, float]]:
    """Parameters, and torch's milliseconds for one image. Arms of one shape are timed once."""
    shapes, parameters = [], {}
    passes: dict[str, Callable[[], object]] = {}
    for replicate in replicates:
        size = read_info(replicate.folder.model).input_size
        shapes.append(shape := json.dumps([replicate.folder.saved()["model"], size]))
        if shape not in passes:
            network = load_network(replicate.folder.model)[0]
            parameters[shape] = sum(weight.numel() for weight in network.parameters())
            frame = draw_field(size, heads=45, seed=0)[0][None]
            passes[shape] = partial(open_runtime(replicate.folder.model).run, frame)
    times = median_ms(passes, _TIMING_SECONDS)
    return [(parameters[shape], times[shape]) for shape in shapes]
