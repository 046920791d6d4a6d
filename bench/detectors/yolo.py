"""YOLO11n's entry in the training race, at its best settings for the machine."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import torch
import yaml
from torchvision.ops import batched_nms

from wheatedge.bench.detectors.standing import Moment, Standing, score_held_out
from wheatedge.bench.loader.job import stage
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.dataset import Dataset, Sample
from wheatedge.detections import Detections
from wheatedge.metrics.scores import Scores, score
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.training.machine import keep_freed_memory

NAME = "YOLO11n"
_NMS_IOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
_SNAPSHOTS = 6


class Tuned(NamedTuple):
    nms_iou: float
    threshold: float
    scores: Scores


def load_yolo(weights: Path | str) -> Any:
    keep_peers_offline()
    threads = torch.get_num_threads()
    import ultralytics.utils.torch_utils

    # On a CPU it would leave one core idle.
    ultralytics.utils.torch_utils.NUM_THREADS = threads
    return ultralytics.YOLO(weights)


def coco_weights() -> Path | None:
    try:
        return Path(huggingface_hub.hf_hub_download("Ultralytics/YOLO11", "yolo11n.pt"))
    except OSError:
        return None


def enter(
    dataset: Dataset, folder: Path, minutes: float, size: int, start: Path | None
) -> Standing:
    start = start or coco_weights()
    model, description = load_yolo(start or "yolo11n.yaml"), _stage(dataset, folder / "data")
    keep_freed_memory()  # It speeds up any torch training, so the peer gets it too.
    snapshots: dict[Path, float] = {}
    began = time.monotonic()

    def snapshot(trainer: Any) -> None:
        now = (time.monotonic() - began) / 60
        if trainer.stop or now >= minutes * (len(snapshots) + 1) / _SNAPSHOTS:
            snapshots[Path(shutil.copy(trainer.last, folder / f"epoch{trainer.epoch}.pt"))] = now

    model.add_callback("on_model_save", snapshot)
    # Small batches without accumulation learn fastest on a CPU. All its time goes on training.
    # The optimiser is the one that it picks for a short run, which it cannot tell from `time`.
    on_cpu = {"batch": 8, "nbs": 8, "optimizer": "AdamW", "lr0": 0.002}
    on_cpu |= {"momentum": 0.9, "warmup_bias_lr": 0.0}
    model.train(
        data=description,
        time=minutes / 60,
        imgsz=size,
        cache="ram",
        flipud=0.5,
        val=False,
        plots=False,
        project=folder.resolve(),
        **({} if torch.cuda.is_available() else on_cpu),
    )

    validation = dataset.split("val").samples
    tuned = {path: tune(path, validation, size) for path in snapshots}
    best = max(tuned, key=lambda path: tuned[path].scores.fitness)
    nms_iou, threshold, _ = tuned[best]
    return Standing(
        name=NAME,
        start=start.name if start else "random",
        minutes=max(snapshots.values()),
        weights=str(shutil.copy(best, folder / "best.pt")),
        threshold=threshold,
        nms_iou=nms_iou,
        scores=score_held_out(
            lambda samples: _suppressed(_candidates(best, samples, size), nms_iou),
            dataset,
            threshold,
        ),
        curve=[Moment(snapshots[path], t.scores.ap50, t.scores.ada) for path, t in tuned.items()],
    )


def tune(weights: Path, samples: Sequence[Sample], size: int) -> Tuned:
    """The NMS overlap and the threshold that serve these samples best."""
    candidates, tried = _candidates(weights, samples, size), []
    for nms_iou in _NMS_IOUS:
        found = _suppressed(candidates, nms_iou)
        threshold = choose_threshold(found, samples)
        tried.append(Tuned(nms_iou, threshold, score(found, samples, threshold)))
    return max(tried, key=lambda each: each.scores.fitness)


def _candidates(weights: Path, samples: Sequence[Sample], size: int) -> list[Any]:
    """Every box before NMS, so that one pass serves all overlaps."""
    model = load_yolo(weights)
    options = {"imgsz": size, "conf": 0.001, "iou": 1.0, "max_det": 30_000, "verbose": False}
    return [model.predict(sample.path, **options)[0].boxes.cpu() for sample in samples]


def _suppressed(candidates: list[Any], nms_iou: float) -> list[Detections]:
    kept = [boxes[batched_nms(boxes.xyxy, boxes.conf, boxes.cls, nms_iou)] for boxes in candidates]
    return [Detections(b.xyxy.numpy(), b.conf.numpy(), b.cls.long().numpy()) for b in kept]


def _stage(dataset: Dataset, folder: Path) -> Path:
    """The train and val splits in Ultralytics' layout; returns its description."""
    lossless = any(sample.path.suffix.lower() == ".png" for sample in dataset.samples)
    for split in ("train", "val"):
        stage(dataset.split(split), folder / split, "png" if lossless else "jpeg")
    description = {
        "path": str(folder.resolve()),
        "train": "train/images",
        "val": "val/images",
        "names": dict(enumerate(dataset.class_names)),
    }
    (folder / "data.yaml").write_text(yaml.safe_dump(description), encoding="utf-8")
    return folder / "data.yaml"
