"""WH-DETR's entry in the training race: `wheatedge.train` at its defaults."""

import csv
import statistics
import time
from pathlib import Path

from wheatedge.bench.detectors.result import CurvePoint, TrainingResult, score_held_out
from wheatedge.data.dataset import Dataset
from wheatedge.export.runtime.open import open_runtime
from wheatedge.inference.detector import Detector
from wheatedge.training.train import train

PRESET = "wh-detr-n"


def enter(
    dataset: Dataset, folder: Path, minutes: float, size: int, pretrained: bool
) -> TrainingResult:
    start = time.monotonic()
    weights = train(dataset, folder, PRESET, size=size, minutes=minutes, pretrained=pretrained)
    taken = time.monotonic() - start
    with (folder / "metrics.csv").open(newline="") as file:
        epochs = list(csv.DictReader(file))
    with Detector.at_training_scale(open_runtime(weights)) as detector:
        return TrainingResult(
            name=PRESET,
            start="ImageNet backbone" if pretrained else "random",
            minutes=taken / 60,
            weights=str(weights),
            threshold=detector.threshold,
            nms_iou=None,
            scores=score_held_out(detector, dataset),
            curve=[
                CurvePoint(float(row["seconds"]) / 60, float(row["ap50"]), float(row["ada"]))
                for row in epochs
                if row["ap50"]
            ],
            # The median, since the first epoch also decodes every image.
            data_wait_share=statistics.median(float(row["data_wait_share"]) for row in epochs),
        )
