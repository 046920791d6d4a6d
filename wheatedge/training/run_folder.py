"""The folder in which a run explains itself."""

import csv
import json
import platform
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from wheatedge import __version__
from wheatedge.data.dataset import Sample
from wheatedge.errors import WheatedgeError
from wheatedge.files import refuse_existing, replacing, write_text
from wheatedge.metrics.scores import score_by_domain
from wheatedge.model.build import Network
from wheatedge.model.file import save_model
from wheatedge.training import plots
from wheatedge.training.job import Job
from wheatedge.training.validation import Validation

_VERSIONED = ("torch", "lightning", "timm", "numba", "numpy")
_WRITTEN = (
    "model.safetensors",
    "settings.json",
    "metrics.csv",
    "validation.json",
    "tensorboard",
    "curves.png",
    "precision_recall.png",
    "worst.jpg",
)
_SCORE_COLUMNS = ("ap50", "ap", "ada", "count_mae", "threshold")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.safetensors"
        self.checkpoint = path / "checkpoint.pt"
        self._settings = path / "settings.json"
        self._board: SummaryWriter | None = None

    def check_usable(self, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise WheatedgeError("Give --resume or --overwrite, not both.")
        if resume:
            if self.saved()["finished"]:
                raise WheatedgeError(f"The run in {self.path} is finished: fine-tune {self.model}.")
        elif not overwrite:
            if self.checkpoint.exists():
                raise WheatedgeError(
                    f"{self.path} holds an unfinished run: --resume or --overwrite it."
                )
            for name in _WRITTEN:
                refuse_existing(self.path / name, overwrite)

    def has_begun(self) -> bool:
        return self._settings.exists()

    def saved(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            saved = json.loads(self._settings.read_bytes())
            if "finished" in saved:
                return saved
        raise WheatedgeError(f"{self.path} holds no run to resume.")

    def difference(self, job: Job) -> str | None:
        """How the run in this folder differs from `job`, if it does."""
        saved = self.saved()
        for part, now in json.loads(json.dumps(_decisions(job))).items():
            # An earlier release recorded fewer names.
            for name in filter(saved[part].__contains__, now):
                if now[name] != saved[part][name]:
                    return f"its {part} had {name}={saved[part][name]}, not {now[name]}"
        return None

    def begin(self, job: Job, resumed: bool) -> None:
        if not resumed:
            # An earlier model stays until this run has one of its own to put there.
            self.checkpoint.unlink(missing_ok=True)
            shutil.rmtree(self.path / "tensorboard", ignore_errors=True)
        for left_by_a_kill in self.path.glob(".*.partial.*"):
            left_by_a_kill.unlink()
        versions = {"wheatedge": __version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in _VERSIONED}
        self._record = {**_decisions(job), "versions": versions, "finished": False}
        write_text(self._settings, json.dumps(self._record, indent=2))
        self._board = SummaryWriter(str(self.path / "tensorboard"))

    def log(self, history: list[dict[str, float]]) -> None:
        """Record the epoch that has just ended."""
        latest = history[-1]
        with (
            replacing(self.path / "metrics.csv") as temporary,
            temporary.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(dict.fromkeys([*latest, *_SCORE_COLUMNS])))
            writer.writeheader()
            writer.writerows(history)
        if self._board is not None:
            for name, value in latest.items():
                self._board.add_scalar(name, value, latest["batches"])
        if "ap50" in latest:
            plots.curves(history, self.path / "curves.png")

    def keep_best(self, model: Network, best: Validation, job: Job) -> None:
        save_model(model, best.info, self.model)
        samples, threshold = job.validation.samples, best.info.threshold
        domains = score_by_domain(best.detections, samples, threshold)
        scores = {
            **asdict(best.scores),
            "threshold": threshold,
            "domains": {name: asdict(scores) for name, scores in domains.items()},
        }
        write_text(self.path / "validation.json", json.dumps(scores, indent=2))
        plots.precision_recall(best, samples, self.path / "precision_recall.png")
        plots.worst_images(best, samples, self.path / "worst.jpg")

    def close(self, finished: bool) -> None:
        if self._board is None:
            return
        self._board.close()
        if finished:
            write_text(self._settings, json.dumps({**self._record, "finished": True}, indent=2))
            self.checkpoint.unlink(missing_ok=True)


def labels_checksum(samples: Iterable[Sample]) -> int:
    checksum = 0
    for sample in samples:
        checksum = zlib.crc32(sample.boxes_xyxy.tobytes() + sample.labels.tobytes(), checksum)
    return checksum


def _decisions(job: Job) -> dict[str, dict[str, Any]]:
    # This is all that release 0.1.0 recorded of a start.
    pretrained = {} if job.weights == "file" else {"pretrained": job.weights != "random"}
    return {
        "model": {
            "start": job.start,
            "weights": job.weights,
            **pretrained,
            **job.info.architecture,
        },
        "data": {
            "train_images": len(job.training),
            "val_images": len(job.validation),
            "class_names": job.info.class_names,
            "labels_checksum": labels_checksum([*job.training.samples, *job.validation.samples]),
        },
        "settings": asdict(job.settings),
        "recipe": asdict(job.recipe),
    }
