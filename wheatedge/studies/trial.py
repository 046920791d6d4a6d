"""One arm on one model with one seed: its run folder, and the scores that are kept there."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.evaluation.scoring import evaluate_detector
from wheatedge.export.runtime.open import open_runtime
from wheatedge.files import write_text
from wheatedge.inference.detector import Detector
from wheatedge.metrics.matching import match
from wheatedge.options import as_changes
from wheatedge.studies.definition import TrainOptions
from wheatedge.studies.hidden_heads import cover_heads, overlapping
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.settings.run import Run, Stored, labels_checksum, resolve_run
from wheatedge.training.settings.start import Start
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

    def plan(self) -> Run:
        """Today's defaults apply, so that runs made in other ways show as different."""
        stored = Stored(start) if (start := self.earlier_start()) else None
        return resolve_run(self.dataset, self.model, stored, seed=self.seed, **self.options)

    def earlier_start(self) -> Start | None:
        """The start of its saved work, if that had a backbone or file that its model now lacks."""
        if not self.has_work():
            return None
        then = self.folder.stored().start
        now = Start.named(self.model).changed(
            as_changes(self.options.get("network", ())), None, True
        )
        is_same = then.architecture.get("backbone") == now.architecture.get("backbone")
        return None if is_same and then.tuned == now.tuned else then

    def is_trained(self) -> bool:
        return self.folder.has_begun() and self.folder.saved()["finished"]

    def has_work(self) -> bool:
        return self.is_trained() or self.folder.checkpoint.exists()

    def difference(self) -> str | None:
        """How the work that is saved in its folder differs from this trial, if it does."""
        run = self.plan()
        return self.folder.difference(run) if self.has_work() else None

    def scores(self) -> SplitScores | None:
        """None until the trial is finished, or if the held-out images have changed since."""
        path = self.folder.path / "scores.json"
        scores = json.loads(path.read_bytes()) if path.exists() else {}
        return scores if scores.pop("checksum", None) == self._checksum() else None

    def _checksum(self) -> list[int]:
        samples = self.dataset.samples
        groups = ascii([(sample.split, sample.domain) for sample in samples])
        return [labels_checksum(samples), zlib.crc32(groups.encode())]

    def run(self, quiet: bool) -> None:
        """Go on from wherever an earlier call stopped."""
        folder = self.folder
        if not self.is_trained():
            resume = folder.checkpoint.exists()
            start = {"resume": resume, "overwrite": folder.has_begun() and not resume}
            options = {**self.options, **start, "seed": self.seed, "quiet": quiet}
            train(self.dataset, folder.path, self.model, **options)
        held_out = sorted({"val", "test"} & {sample.split for sample in self.dataset.samples})
        with Detector.at_training_scale(open_runtime(folder.model)) as detector:
            scores = {
                split: _score(detector, self.dataset.split(split)) for split in held_out[::-1]
            }
        record = {**scores, "checksum": self._checksum()}
        write_text(folder.path / "scores.json", json.dumps(record, indent=2))


def _score(detector: Detector, dataset: Dataset) -> dict[str, float | None]:
    result = evaluate_detector(detector, dataset)
    overlapped, covered = [], []
    for index, sample in enumerate(result.dataset.samples):
        overlapped.append(_found(result.counted[index], sample)[overlapping(sample)])
        image, chosen = cover_heads(read_image(sample.path), sample, seed=index)
        covered.append(_found(detector(image), sample)[chosen])
    scores = asdict(result.overall)
    return scores | {"overlap_recall": _share(overlapped), "covered_recall": _share(covered)}


def _found(detections: Detections, sample: Sample) -> np.ndarray:
    return ~match(detections, sample).missed


def _share(flags: list[np.ndarray]) -> float | None:
    joined = np.concatenate(flags)
    return float(joined.mean()) if len(joined) else None
