"""The folder in which a run explains itself."""

import csv
import json
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from wheatedge import __version__, bundled
from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Sample
from wheatedge.data.listing import boxes_array
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.scoring import Evaluation
from wheatedge.files import refuse_existing, replacing, write_text
from wheatedge.model.build import Network
from wheatedge.model.file import read_info, save_model
from wheatedge.model_info import ModelInfo
from wheatedge.training import plots
from wheatedge.training.data import MODEL_LABELLED_DOMAIN
from wheatedge.training.settings.run import Run, Stored
from wheatedge.training.settings.start import Start, TunedModel

_VERSIONED = ("torch", "lightning", "timm", "numba", "numpy")
_WRITTEN = (
    "model.safetensors",
    "settings.json",
    "model_labels.json",
    "metrics.csv",
    "validation.json",
    "tensorboard",
    "curves.png",
    "precision_recall.png",
    "worst.jpg",
)
_EVENTS_SUFFIX = ".wheatedge"
"""Marks our own TensorBoard files, the only ones that a new run removes."""
SCORE_COLUMNS = ("ap50", "ap", "ada", "count_mae", "threshold")
_FIRST_BUNDLED = TunedModel(
    768,
    52.713850021362305,
    ["wheat_head"],
    "0160a3697b31977735baa2e5804b5220d77830e8ac06ef23a596c72aeb59bc60",
)
"""What `bundled` was in release 0.1.0, whose run folders do not describe the model they tune."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.safetensors"
        self.checkpoint = path / "checkpoint.pt"
        self._settings = path / "settings.json"
        self._model_labels = path / "model_labels.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. The system lets go of the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise WheatedgeError(
                f"Another run is training in {self.path}: wait for it, or choose another --out."
            ) from error
        try:
            with lock:
                yield
        finally:
            (self.path / ".lock").unlink(missing_ok=True)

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

    def stored(self) -> Stored:
        saved = self.saved()
        try:
            architecture = dict(saved["model"])
            name, weights, _ = (architecture.pop(k, "") for k in ("start", "weights", "pretrained"))
            tuned = TunedModel(**saved["tuned"]) if saved.get("tuned") else None
            if weights == "file" and not tuned:
                tuned = _FIRST_BUNDLED if name == bundled.NAME else TunedModel.read(name)
            start, recipe = Start(name, weights, architecture, tuned), Recipe(**saved["recipe"])
            scale = saved.get("scale", {})
            if tuned and not scale and self.model.exists():  # 0.1.0 recorded it only there.
                info = read_info(self.model)
                scale = {"source_scale": info.source_scale, "object_size": info.object_size}
            return Stored(start, recipe, saved["settings"], scale, saved["data"]["val_images"])
        except (KeyError, TypeError, ValueError) as error:
            raise WheatedgeError(
                f"{self._settings} is damaged, or comes from a newer wheatedge."
            ) from error

    def model_labels(self, photos: list[Path], _: tuple[str, ...]) -> list[Sample]:
        """The labels that the run began with, so that resuming needs no teacher."""
        try:
            stored = json.loads(self._model_labels.read_bytes())
            parts = [(path, *stored[str(path)]) for path in photos]
        except (OSError, ValueError, KeyError) as error:
            raise WheatedgeError(
                f"Resume with the run's own unlabelled photos, as {self._model_labels} lists them."
            ) from error
        return [
            Sample(path, boxes_array(boxes), np.array(labels, np.int64), MODEL_LABELLED_DOMAIN)
            for path, boxes, labels in parts
        ]

    def difference(self, run: Run) -> str | None:
        """How the run in this folder differs from `run`, if it does."""
        saved = self.saved()
        for part, now in json.loads(json.dumps(run.decisions())).items():
            # An earlier release recorded fewer names.
            for name in filter(saved.get(part, {}).__contains__, now):
                if now[name] != saved[part][name]:
                    if name == "photos_checksum":
                        return "its photos have been replaced or edited"
                    return f"its {part} had {name}={saved[part][name]}, not {now[name]}"
        return None

    def begin(self, run: Run, resumed: bool) -> None:
        if not resumed:
            # An earlier model stays until this run has one of its own to put there.
            self.checkpoint.unlink(missing_ok=True)
            for events in self.path.glob(f"tensorboard/events.out.tfevents.*{_EVENTS_SUFFIX}"):
                events.unlink()
        for left_by_a_kill in self.path.glob(".*.partial.*"):
            stem, *_, suffix = left_by_a_kill.name[1:].split(".")
            if f"{stem}.{suffix}" in (*_WRITTEN, self.checkpoint.name):
                left_by_a_kill.unlink()
        if model_labels := {
            str(sample.path): (sample.boxes_xyxy.tolist(), sample.labels.tolist())
            for sample in run.training.samples
            if sample.domain == MODEL_LABELLED_DOMAIN
        }:
            write_text(self._model_labels, json.dumps(model_labels))
        versions = {"wheatedge": __version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in _VERSIONED}
        self._record = {**run.decisions(), "versions": versions, "finished": False}
        write_text(self._settings, json.dumps(self._record, indent=2))
        self._events = self.path / f"tensorboard/events.out.tfevents.{time.time()}{_EVENTS_SUFFIX}"
        self._events.parent.mkdir(exist_ok=True)
        self._add_event(Event(file_version="brain.Event:2"))

    def _add_event(self, event: Event) -> None:
        """Not by a SummaryWriter, whose thread would meet a full disk with a traceback."""
        event.wall_time = time.time()
        with self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def log(self, history: list[dict[str, float]]) -> None:
        """Record the epoch that has just ended."""
        latest = history[-1]
        with (
            replacing(self.path / "metrics.csv") as temporary,
            temporary.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(dict.fromkeys([*latest, *SCORE_COLUMNS])))
            writer.writeheader()
            writer.writerows(history)
        values = [{"tag": name, "simple_value": value} for name, value in latest.items()]
        self._add_event(Event(step=latest["batches"], summary={"value": values}))
        if "ap50" in latest:
            plots.curves(history, self.path / "curves.png")

    def keep(self, model: Network, info: ModelInfo, best: Evaluation) -> None:
        save_model(model, info, self.model)
        write_text(self.path / "validation.json", json.dumps(best.as_json(), indent=2))
        plots.precision_recall(best, self.path / "precision_recall.png")
        plots.worst_images(best, self.path / "worst.jpg")

    def finish(self) -> None:
        write_text(self._settings, json.dumps({**self._record, "finished": True}, indent=2))
        self.checkpoint.unlink(missing_ok=True)
