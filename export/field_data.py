"""The user's photos, as export uses them: to calibrate INT8, and to measure what was lost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Dataset, spread
from wheatedge.data.folders import photos_under
from wheatedge.data.formats.recognise import NoLabelsError
from wheatedge.data.load import load_dataset
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.probe import draw_tile, repeated
from wheatedge.inference.detector import Detector
from wheatedge.inference.source import open_source
from wheatedge.inference.view import View
from wheatedge.model_info import ModelInfo

CALIBRATION_IMAGES = 64
_MOST_SCORED = 1000


@dataclass(frozen=True)
class FieldData:
    photos: list[Path]
    """For calibration."""
    labelled: Dataset | None
    """For scoring."""

    @classmethod
    def load(cls, path: Path, say: Callable[[str], object]) -> FieldData:
        """From a labelled set in any format, or from a folder that holds photos alone."""
        try:
            dataset = load_dataset(path)
        except NoLabelsError:
            photos = photos_under([path])
            if not photos.files:
                raise
            for note in photos.notes():
                say(note)
            return cls(spread(photos.files, CALIBRATION_IMAGES), None)
        for note in dataset.notes:
            say(note)
        splits = {sample.split for sample in dataset.samples}
        shown, scored = (
            dataset.split(next(name for name in order if name in splits))
            for order in (("train", "val", "test"), ("val", "train", "test"))
        )
        return cls(
            [sample.path for sample in spread(shown.samples, CALIBRATION_IMAGES)],
            replace(scored, samples=tuple(spread(scored.samples, _MOST_SCORED))),
        )

    def windows(self, runtime: Runtime, count: int) -> list[NDArray[np.uint8]]:
        """One input of the network from each of `count` photos, cut and scaled as for counting."""
        detector, windows = Detector(runtime), []
        for source in map(open_source, spread(self.photos, count)):
            view = View(runtime, source, detector.find(source, detector.threshold)[1])
            tiles = [tile for tile in view.tiles if view.valid_share(tile)] or view.tiles
            windows.append(view.render(tiles[len(tiles) // 2]))
        return windows


def drawn_windows(info: ModelInfo) -> list[NDArray[np.uint8]]:
    """Enough to find what overflows FP16, and to time INT8, but not to calibrate it for use."""
    return [repeated(draw_tile(info, seed), info.input_size) for seed in range(3)]
