"""One arm on one model with one seed: its run folder, and the scores that are kept there."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.evaluation.scoring import evaluate_detector
from wheatedge.files import write_text
from wheatedge.inference.detector import Detector
from wheatedge.metrics.comparison import Measures, jackknife
from wheatedge.metrics.matching import match
from wheatedge.options import as_changes
from wheatedge.studies.definition import TrainOptions
from wheatedge.studies.hidden_heads import cover_heads, overlapping
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.settings.run import (
    Run,
    Stored,
    labels_checksum,
    photos_checksum,
    resolve_run,
)
from wheatedge.training.settings.start import Start
from wheatedge.training.train import train

SplitScores = dict[str, list[Measures]]
"""For each held-out split, the scores on all its images and then the jackknife's."""
HELD_OUT = ("val", "test", "other")
_OPTIMISER = ("optimizer", "learning_rate", "backbone_rate")


@dataclass(frozen=True)
class Replicate:
    model: str
    arm: str
    seed: int
    options: TrainOptions
    dataset: Dataset
    out: Path

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.out / self.model / self.arm / f"seed-{self.seed}")

    def plan(self) -> Run:
        """Today's defaults apply, so that runs made in other ways show as different."""
        return resolve_run(self.dataset, self.model, self.earlier(), seed=self.seed, **self.options)

    def earlier(self) -> Stored | None:
        """How its saved work began, if its model's name now means other weights or another rule."""
        if not self.has_work():
            return None
        stored = self.folder.stored()
        then = stored.start
        now = Start.named(self.model).changed(
            as_changes(self.options.get("network", ())), None, True
        )
        is_same = then.architecture.get("backbone") == now.architecture.get("backbone")
        # Release 0.1.0 trained a pretrained wh-detr-l with AdamW.
        if (self.model, then.weights) == ("wh-detr-l", "imagenet"):
            is_same &= stored.settings["optimizer"] != "adamw" or "optimizer" in self.options
        if is_same and then.tuned == now.tuned:
            return None
        return Stored(then, settings={name: stored.settings[name] for name in _OPTIMISER})

    def is_trained(self) -> bool:
        return self.folder.has_begun() and self.folder.saved()["finished"]

    def has_work(self) -> bool:
        return self.is_trained() or self.folder.checkpoint.exists()

    def difference(self) -> str | None:
        """How the work that is saved in its folder differs from this replicate, if it does."""
        run = self.plan()
        return self.folder.difference(run) if self.has_work() else None

    def scores(self) -> SplitScores | None:
        """None until the replicate is finished, or if the held-out images have changed since."""
        return json.loads(self._scores.read_bytes()) if self._scores.exists() else None

    @cached_property
    def _scores(self) -> Path:
        samples = [sample for sample in self.dataset.samples if sample.split in HELD_OUT]
        groups = [(sample.split, sample.domain) for sample in samples]
        key = ascii([groups, labels_checksum(samples), photos_checksum(samples)])
        return self.folder.path / f"scores-{zlib.crc32(key.encode()):08x}.json"

    def run(self, quiet: bool) -> None:
        """Go on from wherever an earlier call stopped."""
        folder = self.folder
        if not self.is_trained():
            resume = folder.checkpoint.exists()
            start = {"resume": resume, "overwrite": folder.has_begun() and not resume}
            options = {**self.options, **start, "seed": self.seed, "quiet": quiet}
            train(self.dataset, folder.path, self.model, **options)
        scores, splits = {}, {sample.split for sample in self.dataset.samples}
        with Detector(folder.model) as searching:
            fixed = Detector.at_training_scale(searching.runtime)
            for split in filter(splits.__contains__, HELD_OUT):
                # The scale is searched for in another set's photos, and for a fine-tune, which may
                # have kept its starting model unchanged.
                is_known = split != "other" and folder.saved()["model"]["weights"] != "file"
                scores[split] = _score(fixed if is_known else searching, self.dataset.split(split))
        write_text(self._scores, json.dumps(scores))


def _score(detector: Detector, dataset: Dataset) -> list[Measures]:
    result = evaluate_detector(detector, dataset)
    overlapped, covered = [], []
    for index, sample in enumerate(result.dataset.samples):
        overlapped.append(_found(result.counted[index], sample)[overlapping(sample)])
        image, chosen = cover_heads(read_image(sample.path), sample, seed=index)
        covered.append(_found(detector(image), sample)[chosen])

    def hidden(chosen: np.ndarray) -> Measures:
        kinds = {"overlap_recall": overlapped, "covered_recall": covered}
        return {name: _recall([flags[index] for index in chosen]) for name, flags in kinds.items()}

    recalls = [hidden(np.arange(len(dataset))), *jackknife(hidden, len(dataset))]
    return [{**usual, **more} for usual, more in zip(result.resampled(), recalls, strict=True)]


def _found(detections: Detections, sample: Sample) -> np.ndarray:
    return ~match(detections, sample).missed


def _recall(flags: list[np.ndarray]) -> float | None:
    joined = np.concatenate(flags)
    return float(joined.mean()) if len(joined) else None
