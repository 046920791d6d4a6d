"""SAHI with an Ultralytics model, set up to do its best on the same tiles as ours."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.inference.view import overlap_for
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.model_info import ModelInfo

_LEAST_THRESHOLD = 0.1
"""Below this SAHI changes its way of merging."""


class SahiCounter:
    def __init__(
        self, weights: Path, info: ModelInfo, export_as: str | None, device: str, scratch: Path
    ) -> None:
        """`export_as` is an Ultralytics format, so that both sides can use the same runtime."""
        keep_peers_offline()
        from sahi import AutoDetectionModel
        from ultralytics import YOLO

        # A copy, since exports land beside their source.
        path = str(shutil.copy(weights, scratch))
        try:
            if export_as and weights.suffix == ".pt":
                path = YOLO(path).export(format=export_as, imgsz=info.input_size, simplify=False)
            self._model = AutoDetectionModel.from_pretrained(
                "ultralytics",
                model_path=path,
                image_size=info.input_size,
                confidence_threshold=_LEAST_THRESHOLD,
                device="cpu" if device == "cpu" else "cuda:0",
                task="detect",
            )
        except TypeError as error:
            raise WheatedgeError(f"{weights} is not an Ultralytics detection model.") from error
        self._side = round(info.input_size / info.source_scale)
        self._overlap = overlap_for(info, info.input_size) / info.input_size
        self.network_seconds, self.passes = 0.0, 0
        self._model.model.add_callback("on_predict_batch_end", self._note_pass)

    def _note_pass(self, predictor: Any) -> None:
        self.network_seconds += sum(each.speed["inference"] for each in predictor.results) / 1000
        self.passes += len(predictor.results)

    def choose_threshold(self, samples: Sequence[Sample]) -> float:
        """By the rule that chooses ours."""
        found = [self(sample.path) for sample in samples]
        threshold = max(_LEAST_THRESHOLD, choose_threshold(found, samples))
        self._model.confidence_threshold = threshold
        return threshold

    def __call__(self, photo: Path) -> Detections:
        from sahi.predict import get_sliced_prediction

        heads = get_sliced_prediction(
            str(photo),
            self._model,
            slice_height=self._side,
            slice_width=self._side,
            overlap_height_ratio=self._overlap,
            overlap_width_ratio=self._overlap,
            # Its extra pass over the whole photo is for large objects, and would only slow it.
            perform_standard_pred=False,
            verbose=0,
        ).object_prediction_list
        return Detections(
            np.array([head.bbox.to_xyxy() for head in heads], np.float32).reshape(-1, 4),
            np.array([head.score.value for head in heads], np.float32),
            np.array([head.category.id for head in heads], np.int64),
        )
