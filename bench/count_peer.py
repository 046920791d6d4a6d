"""An Ultralytics model, alone or under SAHI, set up to do its best on the same tiles as ours."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.bench.detectors.yolo import has_nms_free_head, load_yolo
from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.inference.view import overlap_for
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.model_info import ModelInfo

_LEAST_THRESHOLD = 0.1
"""Below this SAHI changes its way of merging."""
_NMS_IOU = 0.5
"""It counts wheat better than Ultralytics' default of 0.7."""


def forms_of(weights: Path, export_as: str | None, size: int, scratch: Path) -> dict[str, str]:
    """A file for each of the model's heads, by name.

    `export_as` is an Ultralytics format, so that both sides can use the same runtime.
    """
    if not export_as or weights.suffix != ".pt":
        return {weights.stem: str(weights)}
    try:
        is_nms_free = has_nms_free_head(load_yolo(weights).model)
    except TypeError as error:
        raise WheatedgeError(f"{weights} is not an Ultralytics detection model.") from error
    heads: dict[str, dict[str, bool]] = {weights.stem: {}}
    if is_nms_free:
        heads[f"{weights.stem} without NMS"] = {"nms": False}
    return {
        # A copy, since exports land beside their source.
        name: load_yolo(shutil.copy(weights, tempfile.mkdtemp(dir=scratch))).export(
            format=export_as, imgsz=size, simplify=False, **options
        )
        for name, options in heads.items()
    }


class Predictor:
    """Ultralytics' own `predict`, for photos that fit one tile."""

    name = "Ultralytics' predict"

    def __init__(self, path: str, info: ModelInfo, device: str) -> None:
        self._info, self._device = info, "cpu" if device == "cpu" else "cuda:0"
        self.threshold, self.network_seconds, self.passes = _LEAST_THRESHOLD, 0.0, 0
        self._yolo = self._load(path)
        self._yolo.overrides["iou"] = _NMS_IOU
        self._yolo.add_callback("on_predict_batch_end", self._note_pass)

    def _load(self, path: str) -> Any:
        return load_yolo(path)

    def _note_pass(self, predictor: Any) -> None:
        self.network_seconds += sum(each.speed["inference"] for each in predictor.results) / 1000
        self.passes += len(predictor.results)

    def choose_threshold(self, samples: Sequence[Sample]) -> None:
        """By the rule that chooses ours. It also warms the peer up, and resets its tallies."""
        found = list(self(samples[0].path.parent))
        self.threshold = max(_LEAST_THRESHOLD, choose_threshold(found, samples))
        self.network_seconds, self.passes = 0, 0

    def __call__(self, folder: Path) -> Iterator[Detections]:
        """The heads in each of the folder's photos, in order of name."""
        options = {"imgsz": self._info.input_size, "conf": self.threshold, "device": self._device}
        for result in self._yolo.predict(folder, stream=True, verbose=False, **options):
            rows = result.boxes.data.cpu().numpy()
            yield Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


class Sahi(Predictor):
    name = "SAHI"

    def _load(self, path: str) -> Any:
        yolo = load_yolo(path)
        from sahi import AutoDetectionModel

        self._model = AutoDetectionModel.from_pretrained(
            "ultralytics", model=yolo, image_size=self._info.input_size, device=self._device
        )
        return yolo

    def __call__(self, folder: Path) -> Iterator[Detections]:
        from sahi.predict import get_sliced_prediction

        info, self._model.confidence_threshold = self._info, self.threshold
        side = round(info.input_size / info.source_scale)
        overlap = overlap_for(info, info.input_size) / info.input_size
        for photo in sorted(folder.iterdir()):
            heads = get_sliced_prediction(
                str(photo),
                self._model,
                slice_height=side,
                slice_width=side,
                overlap_height_ratio=overlap,
                overlap_width_ratio=overlap,
                # Its extra pass over the whole photo is for large objects, and would only slow it.
                perform_standard_pred=False,
                verbose=0,
            ).object_prediction_list
            yield Detections(
                np.array([head.bbox.to_xyxy() for head in heads], np.float32).reshape(-1, 4),
                np.array([head.score.value for head in heads], np.float32),
                np.array([head.category.id for head in heads], np.int64),
            )
