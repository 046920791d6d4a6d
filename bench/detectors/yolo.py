"""A YOLO's entry in the training race, at its best settings for the machine."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import torch

from wheatedge.bench.detectors.result import CurvePoint, TrainingResult, score_held_out
from wheatedge.bench.loader.workload import stage
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.dataset import Dataset
from wheatedge.data.write_yolo import write_description
from wheatedge.evaluation.scoring import evaluate_detector
from wheatedge.export.runtime.onnx_runtime import open_session
from wheatedge.export.runtime.yolo import YoloRuntime
from wheatedge.inference.detector import Detector
from wheatedge.metrics.scores import Scores
from wheatedge.training.loop.trainer import keep_freed_memory

NAMES = {"yolo11n": "YOLO11n", "yolo26n": "YOLO26n"}
_NMS_IOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
_SNAPSHOTS = 6


class Tuned(NamedTuple):
    detector: Detector
    nms_iou: float | None
    """None where its NMS-free head is the better."""
    scores: Scores


def load_yolo(weights: Path | str) -> Any:
    keep_peers_offline()
    threads = torch.get_num_threads()
    import ultralytics.utils.torch_utils

    # On a CPU it would leave one core idle.
    ultralytics.utils.torch_utils.NUM_THREADS = threads
    return ultralytics.YOLO(weights)


def has_nms_free_head(model: Any) -> bool:
    return getattr(model.model[-1], "one2one_cv2", None) is not None


def peer_of(weights: Path) -> str:
    return "yolo26n" if has_nms_free_head(load_yolo(weights).model) else "yolo11n"


def coco_weights(peer: str) -> Path | None:
    try:
        return Path(
            huggingface_hub.hf_hub_download(f"Ultralytics/{NAMES[peer][:-1]}", f"{peer}.pt")
        )
    except OSError:
        return None


def enter(
    dataset: Dataset, folder: Path, minutes: float, size: int, peer: str, start: Path | None
) -> TrainingResult:
    start = start or coco_weights(peer)
    model, description = load_yolo(start or f"{peer}.yaml"), _stage(dataset, folder / "data")
    keep_freed_memory()  # It speeds up any torch training, so the peer gets it too.
    snapshots: dict[Path, float] = {}
    began = time.monotonic()

    def snapshot(trainer: Any) -> None:
        now = (time.monotonic() - began) / 60
        if trainer.stop or now >= minutes * (len(snapshots) + 1) / _SNAPSHOTS:
            snapshots[Path(shutil.copy(trainer.last, folder / f"epoch{trainer.epoch}.pt"))] = now

    model.add_callback("on_model_save", snapshot)
    # Small batches without accumulation learn fastest in a short run. All its time goes on
    # training. The optimiser is the one that it picks for such a run, which `time` hides from it.
    batch = 16 if torch.cuda.is_available() else 8
    model.train(
        data=description,
        time=minutes / 60,
        imgsz=size,
        cache="ram",
        flipud=0.5,
        val=False,
        plots=False,
        project=folder.resolve(),
        batch=batch,
        nbs=batch,
        optimizer="AdamW",
        lr0=0.002,
        momentum=0.9,
        warmup_bias_lr=0.0,
    )

    tuned = {path: tune(path, dataset.split("val"), size) for path in snapshots}
    best = max(tuned, key=lambda path: tuned[path].scores.fitness)
    detector, nms_iou, _ = tuned[best]
    return TrainingResult(
        name=NAMES[peer],
        start=start.name if start else "random",
        minutes=max(snapshots.values()),
        weights=str(shutil.copy(best, folder / "best.pt")),
        threshold=detector.threshold,
        nms_iou=nms_iou,
        scores=score_held_out(detector, dataset),
        curve=[
            CurvePoint(snapshots[path], t.scores.ap50, t.scores.ada) for path, t in tuned.items()
        ],
    )


def export_onnx(weights: Path, size: int | list[int], **options: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model = load_yolo(shutil.copy(weights, folder))  # An export lands beside its source.
        return Path(model.export(format="onnx", imgsz=size, simplify=False, **options)).read_bytes()


def tune(weights: Path, validation: Dataset, size: int) -> Tuned:
    """The NMS overlap and the threshold that serve these images best.

    The peer is scored as `eval` scores anyone's YOLO: through its own ONNX export.
    """
    session = open_session(export_onnx(weights, size))
    runtimes: dict[float | None, YoloRuntime] = {
        nms_iou: YoloRuntime(session, weights, nms_iou=nms_iou) for nms_iou in _NMS_IOUS
    }
    if has_nms_free_head(load_yolo(weights).model):
        runtimes[None] = YoloRuntime(open_session(export_onnx(weights, size, nms=False)), weights)
    tried = []
    for nms_iou, runtime in runtimes.items():
        result = evaluate_detector(Detector(runtime), validation, tune=True)
        tried.append(Tuned(Detector(runtime, result.threshold), nms_iou, result.overall))
    return max(tried, key=lambda each: each.scores.fitness)


def _stage(dataset: Dataset, folder: Path) -> Path:
    """The train and val splits in Ultralytics' layout; returns its description."""
    lossless = any(sample.path.suffix.lower() == ".png" for sample in dataset.samples)
    for split in ("train", "val"):
        stage(dataset.split(split), folder / split, "png" if lossless else "jpeg")
    folders = {"path": str(folder.resolve()), "train": "train/images", "val": "val/images"}
    write_description(folder / "data.yaml", dataset.class_names, "Copied for a race", **folders)
    return folder / "data.yaml"
