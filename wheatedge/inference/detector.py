"""One way from an image to its detections, whichever runtime holds the model."""

from __future__ import annotations

import os
import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

from wheatedge import bundled
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime import yolo
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.open import open_runtime
from wheatedge.inference.prefetch import prefetch, room_for
from wheatedge.inference.scale import choose_view
from wheatedge.inference.source import ImageSource, centred_on_valid, open_source, read_masked
from wheatedge.inference.trust import HEAD_MM, judge
from wheatedge.inference.view import View
from wheatedge.model_info import ModelInfo
from wheatedge.pixels import AnyImage
from wheatedge.system.device import name_device, parse_device
from wheatedge.system.limits import usable_cores

LARGEST_SCALE = 8
_MOST_DECODERS = 4
"""Enough to feed a GPU, and few enough that their photos fit a small board's memory."""


@dataclass(frozen=True, eq=False)
class Judged:
    """An image's heads, and whether their number can be trusted."""

    detections: Detections
    """Empty if the count is withheld."""
    scale: float
    withheld: str | None
    """Why there is no count, if there is none."""
    checks: tuple[str, ...]
    """Reasons to doubt the count."""

    @property
    def count(self) -> int | None:
        return None if self.withheld else len(self.detections)


@dataclass(frozen=True, eq=False, init=False)
class Detector:
    """Finds heads in photos of any size. It cannot be changed once it is built.

    `model` is a `.safetensors`, `.onnx` or `.engine` file, a run folder, or an ONNX detector
    exported by Ultralytics. `threshold` defaults to the model's own. `scale` fixes the network
    pixels to one pixel of a photo; without it, each photo's scale is found from its heads.
    `photos` is how many are about to be counted together; it changes only the speed. `device` is
    auto, cpu, cuda or cuda:N.
    """

    path: Path | None
    runtime: Runtime
    threshold: float
    scale: float | None
    _turn: threading.Semaphore

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime = bundled.NAME,
        threshold: float | None = None,
        scale: float | None = None,
        photos: int = 1,
        device: str = "auto",
    ) -> None:
        if scale is not None and not 0 < scale <= LARGEST_SCALE:
            raise WheatedgeError(f"The scale must be above 0 and at most {LARGEST_SCALE}.")
        path = None
        if isinstance(model, str | os.PathLike):
            name, model = model, open_runtime(model, device=device, photos=photos)
            path = bundled.locate_for(name, model.device)
        elif parse_device(device) not in ("auto", model.device):
            raise WheatedgeError(f"This runtime is already on {model.device}, not on {device}.")
        threshold = model.info.threshold if threshold is None else _checked(threshold)
        turn = threading.Semaphore(model.concurrency)
        vars(self).update(path=path, runtime=model, threshold=threshold, scale=scale, _turn=turn)

    @classmethod
    def at_training_scale(cls, runtime: Runtime) -> Detector:
        """With no search for the scale, which would differ between models that are compared."""
        return cls(runtime, scale=runtime.info.source_scale)

    @property
    def info(self) -> ModelInfo:
        return self.runtime.info

    @property
    def device(self) -> str:
        """Where the network runs: cpu, cuda or cuda:N."""
        return self.runtime.device

    @property
    def threads(self) -> int:
        """How many threads should call this detector to keep its network busy."""
        return self.runtime.concurrency + min(_MOST_DECODERS, max(1, usable_cores() // 2))

    @overload
    def __call__(
        self, image: AnyImage | ImageSource, threshold: float | None = None
    ) -> Detections: ...
    @overload
    def __call__(
        self, image: list[Any] | tuple[Any, ...], threshold: float | None = None
    ) -> list[Detections]: ...
    def __call__(self, image: Any, threshold: float | None = None) -> Any:
        """The heads in an image, best first, in its own upright pixels.

        An image is a path, a PIL image, a uint8 RGB array (height, width, 3), or an RGB tensor
        (3, height, width) of uint8 or of floats from 0 to 1. A list of images, or an array or
        tensor with a batch axis in front, gives a list.
        """
        threshold = self.threshold if threshold is None else _checked(threshold)
        if isinstance(image, list | tuple) or getattr(image, "ndim", None) == 4:
            return list(prefetch(lambda each: self(each, threshold), image, self.threads))
        with room_for(Path(image)) if isinstance(image, str | os.PathLike) else nullcontext():
            return self.find(open_source(image), threshold)[0]

    def judge(self, image: AnyImage | ImageSource, mm_per_pixel: float | None = None) -> Judged:
        """One image's heads, with the reasons that `count` would give to withhold or check them."""
        source, info = open_source(image), self.info
        expected_scale = mm_per_pixel and info.object_size * mm_per_pixel / HEAD_MM
        found, scale, has_scale = self._look(source, expected_scale)
        verdict = judge(source, found, scale, info, has_scale=has_scale, mm_per_pixel=mm_per_pixel)
        heads = found[:0] if verdict.withheld else found.above(self.threshold)
        return Judged(heads, scale, verdict.withheld, verdict.checks)

    def find(
        self, source: ImageSource, threshold: float, expected_scale: float | None = None
    ) -> tuple[Detections, float]:
        """The image's heads, and the scale at which they were found."""
        found, scale, _ = self._look(source, expected_scale)
        return found.above(threshold), scale

    def _look(
        self, source: ImageSource, expected_scale: float | None
    ) -> tuple[Detections, float, bool]:
        """Every box, the scale, and False if a search for the scale saw no heads."""
        has_heads = True
        # The network is held for a whole photo. If photos shared it tile by tile, they would all
        # finish together, and it would stand idle while the next ones were decoded.
        with self._turn:
            if self.scale is not None:
                scale, found = self.scale, View(self.runtime, source, self.scale).detect(0)
            elif isinstance(self.runtime, yolo.YoloRuntime):
                scale = self.runtime.fit(source.width, source.height)
                found = _in_one_pass(self.runtime, source)
            else:
                view, has_heads = choose_view(self.runtime, source, expected_scale)
                scale, found = view.scale, view.detect(0, twice=not has_heads)
        return replace(found, class_names=self.info.class_names), scale, has_heads

    def require_trained(self) -> None:
        if not self.info.trained:
            raise WheatedgeError(
                "This model has random weights, for timing only: count with a trained one."
            )

    def describe(self) -> str:
        """For the terminal: where it runs, and which defaults are not wheatedge's."""
        text = f"Running on {name_device(self.device)}, with a threshold of {self.threshold:.3g}."
        if not isinstance(self.runtime, yolo.YoloRuntime):
            return text
        width, height = self.info.source_size
        defaults = [f"a threshold of {yolo.THRESHOLD} (change it with --threshold)"]
        defaults *= self.threshold == yolo.THRESHOLD
        if self.scale is None:
            defaults.append(f"each photo fitted whole into {width}x{height} (--scale tiles it)")
        defaults.append(f"at most {yolo.MOST_BOXES} boxes a pass")
        return (
            f"{text}\nAn Ultralytics file holds no threshold or head size, so Ultralytics' own "
            f"defaults are used: {'; '.join(defaults)}."
        )

    def close(self) -> None:
        self.runtime.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _in_one_pass(runtime: yolo.YoloRuntime, source: ImageSource) -> Detections:
    """As Ultralytics predicts. With no head size in the file, no scale can be searched for."""
    window = 0, 0, source.width, source.height
    boxes, scores, labels = runtime.run_whole(read_masked(source, window, 1)).of(0)
    found = Detections(boxes, scores, labels.astype("int64"))[scores > 0]
    return found[centred_on_valid(found.boxes_xyxy, source.valid(window, 1))]


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise WheatedgeError(f"The threshold must be between 0 and 1, not {threshold}.")
    return threshold
