"""An ONNX detector exported by Ultralytics, with or without an NMS-free head."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import RawOutputs, check_images
from wheatedge.kernels.records import PAD
from wheatedge.metrics.matching import box_iou
from wheatedge.model_info import ModelInfo

# Ultralytics' own defaults: three for prediction, and the least score that its validation ranks.
THRESHOLD, NMS_IOU, MOST_BOXES, _LEAST_SCORE = 0.25, 0.7, 300, 0.001
_HEAD_SHARE = 0.08
"""A head's side over the input's. It only sets how far tiles overlap: by a fifth, as in SAHI."""


def is_from_ultralytics(metadata: Mapping[str, str]) -> bool:
    return metadata.keys() >= {"task", "names", "imgsz", "stride"}


class YoloRuntime:
    """Gives `MOST_BOXES` rows an image, as our models give queries; unused rows have no area."""

    batch_size = 1

    def __init__(
        self,
        session: Any,
        path: Path,
        device: str = "cpu",
        concurrency: int = 1,
        nms_iou: float = NMS_IOU,
    ) -> None:
        self._session, self._path, self._nms_iou = session, path, nms_iou
        self.device, self.concurrency = device, concurrency
        metadata = session.get_modelmeta().custom_metadata_map
        self._input = session.get_inputs()[0]
        try:
            names, (height, width), self._stride = (
                ast.literal_eval(metadata[key]) for key in ("names", "imgsz", "stride")
            )
            class_names = tuple(str(names[label]) for label in range(len(names)))
            self._size, side = np.array([width, height], int), int(min(width, height))
        except (ValueError, SyntaxError, TypeError, LookupError) as error:
            raise WheatedgeError(f"{path} has a damaged description: export it again.") from error
        # RT-DETR's rows look like an NMS-free head's, but hold other numbers.
        is_detr = re.search(
            "rt-?detr", f"{metadata.get('head')} {metadata.get('description')}", re.I
        )
        for is_wrong, what in (
            (metadata["task"] != "detect", f"made for the task {metadata['task']}"),
            (is_detr, "an RT-DETR"),
            (self._input.shape[1] != 3, f"made for {self._input.shape[1]} channels"),
        ):
            if is_wrong:
                raise WheatedgeError(f"{path} is {what}: give a YOLO detector of RGB photos.")
        precision = "fp16" if self._input.type == "tensor(float16)" else "fp32"
        self.info = ModelInfo(
            {},
            side,
            class_names,
            (width, height),
            1,
            _HEAD_SHARE * side,
            THRESHOLD,
            True,
            precision,
        )

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        check_images(images, self.info)
        rows = [self._detect(image, np.zeros(2, int), self._size) for image in images]
        return _as_outputs(np.stack(rows))

    def run_whole(self, image: NDArray[np.uint8]) -> RawOutputs:
        """One image of any size, fitted into the input as Ultralytics does, in its own pixels."""
        size = np.array(image.shape[1::-1])
        shown = np.maximum((size * self.fit(*size)).round().astype(int), 1)
        spare = self._size - shown
        if not isinstance(self._input.shape[2], int):
            spare %= self._stride  # An export of open size is padded as little as possible.
        rows = self._detect(cv2.resize(image, shown.tolist()), spare // 2, shown + spare)
        rows[:, :4] = (rows[:, :4] * np.tile(size / shown, 2)).clip(0, np.tile(size, 2))
        return _as_outputs(rows[None])

    def fit(self, width: int, height: int) -> float:
        """The scale at which an image of this size just fits the input."""
        return float((self._size / (width, height)).min())

    def close(self) -> None:
        vars(self).pop("_session", None)

    def _detect(self, image: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Rows of box, score and class, for the image set at `corner` of a grey input of `size`."""
        (left, top), (right, bottom) = corner, size - corner - image.shape[1::-1]
        padded = np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=PAD)
        pixels = padded.transpose(2, 0, 1)[None].astype(f"float{self.info.precision[2:]}") / 255
        if isinstance(batch := self._input.shape[0], int):
            pixels = pixels.repeat(batch, axis=0)
        output = self._session.run(None, {self._input.name: pixels})[0][0].astype(np.float32)
        if output.ndim != 2 or (
            output.shape[1] != 6 and len(output) != 4 + len(self.info.class_names)
        ):
            raise WheatedgeError(f"{self._path} gives an output that does not fit its classes.")
        # An NMS-free head, like an export with NMS inside, gives finished rows of six.
        found = output if output.shape[1] == 6 else _suppress(output, self._nms_iou)
        found = found[found[:, 4] > _LEAST_SCORE][:MOST_BOXES]
        found[:, :4] -= np.tile(corner, 2)
        return np.pad(found, ((0, MOST_BOXES - len(found)), (0, 0)))


def _suppress(output: np.ndarray, nms_iou: float) -> np.ndarray:
    """Non-maximum suppression within each class. `output` is (centre, size and scores, anchors)."""
    centres, halves, scores = output[:2].T, output[2:4].T / 2, output[4:]
    rows = np.column_stack([centres - halves, centres + halves, scores.max(0), scores.argmax(0)])
    rows = rows[rows[:, 4] > _LEAST_SCORE]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    kept: list[np.ndarray] = []
    while len(rows) and len(kept) < MOST_BOXES:
        best, rows = rows[:1].copy(), rows[1:]
        kept.append(best)
        is_apart = box_iou(best[:, :4], rows[:, :4])[0] <= nms_iou
        rows = rows[is_apart | (rows[:, 5] != best[0, 5])]
    return np.array(kept, np.float32).reshape(-1, 6)


def _as_outputs(rows: np.ndarray) -> RawOutputs:
    return RawOutputs(rows[..., :4], rows[..., 4], rows[..., 5].astype(np.int32))
