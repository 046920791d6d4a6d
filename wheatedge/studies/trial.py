"""One arm on one model with one seed: its run folder, and the scores that are kept there."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.files import write_text
from wheatedge.inference.detector import Detector
from wheatedge.inference.evaluate import predict
from wheatedge.metrics.matching import match
from wheatedge.metrics.scores import score
from wheatedge.studies.definition import TrainOptions
from wheatedge.studies.hidden_heads import cover_heads, overlapping
from wheatedge.training.run_folder import RunFolder, labels_checksum
from wheatedge.training.train import train

SplitScores = dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class Trial:
    model: str
    arm: str
    seed: int
    options: TrainOptions
    dataset: Dataset
    out: Path

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.out / self.model / self.arm / f"seed-{self.seed}")

    def scores(self) -> SplitScores | None:
        """None until the trial is finished, or if the test images have changed since."""
        path = self.folder.path / "scores.json"
        scores = json.loads(path.read_bytes()) if path.exists() else {}
        is_fresh = scores.pop("labels_checksum", None) == labels_checksum(self.dataset.samples)
        return scores if is_fresh else None

    def conflict(self) -> str | None:
        """How the folder's earlier run differs from this trial, if it does."""
        path = self.folder.path / "trial.json"
        if not path.exists():
            return None
        then, now = json.loads(path.read_bytes()), json.loads(json.dumps(self._asked()))
        for name in sorted({*then, *now}):
            if then.get(name) != now.get(name):
                return f"{name}={then.get(name)}, not {now.get(name)}"
        return None

    def _asked(self) -> dict[str, Any]:
        learnt_from = [sample for sample in self.dataset.samples if sample.split != "test"]
        return {**self.options, "labels_checksum": labels_checksum(learnt_from)}

    def run(self, quiet: bool) -> None:
        """Go on from wherever an earlier call stopped."""
        folder, record = self.folder, self.folder.path / "trial.json"
        resume = record.exists() and folder.has_begun()
        if not (resume and folder.saved()["finished"]):
            folder.check_usable(resume, overwrite=False)
            write_text(record, json.dumps(self._asked(), indent=2))
            options = {**self.options, "seed": self.seed, "resume": resume, "quiet": quiet}
            try:
                train(self.dataset, folder.path, self.model, **options)
            except WheatedgeError:
                if not folder.has_begun():  # The user may then choose other weights.
                    record.unlink()
                raise
        held_out = sorted({"val", "test"} & {sample.split for sample in self.dataset.samples})
        with Detector(folder.model) as detector:
            detector.scale = detector.info.source_scale  # A search would differ between arms.
            scores = {
                split: _score(detector, self.dataset.split(split).samples)
                for split in reversed(held_out)
            }
        checksum = {"labels_checksum": labels_checksum(self.dataset.samples)}
        write_text(folder.path / "scores.json", json.dumps(scores | checksum, indent=2))


def _score(detector: Detector, samples: Sequence[Sample]) -> dict[str, float | None]:
    found = predict(detector, samples)
    overlapped, covered = [], []
    for index, (detections, sample) in enumerate(zip(found, samples, strict=True)):
        overlapped.append(_found(detections.above(detector.threshold), sample)[overlapping(sample)])
        image, chosen = cover_heads(read_image(sample.path), sample, seed=index)
        covered.append(_found(detector(image), sample)[chosen])
    scores = asdict(score(found, samples, detector.threshold))
    return scores | {"overlap_recall": _share(overlapped), "covered_recall": _share(covered)}


def _found(detections: Detections, sample: Sample) -> np.ndarray:
    return ~match(detections, sample).missed


def _share(flags: list[np.ndarray]) -> float | None:
    joined = np.concatenate(flags)
    return float(joined.mean()) if len(joined) else None
