"""What fewer decoder layers and queries cost in accuracy and save in time, beside a peer."""

from itertools import product
from pathlib import Path
from typing import Any

import cv2
from matplotlib.figure import Figure

from wheatedge.bench.detectors import yolo
from wheatedge.bench.detectors.networks import Entrant, peer, time_entrants
from wheatedge.data.dataset import Dataset
from wheatedge.data.images import read_image
from wheatedge.drawing import save_figure
from wheatedge.evaluation.scoring import evaluate_detector
from wheatedge.export.trace import trace
from wheatedge.inference.detector import Detector
from wheatedge.model.file import load_model


def trade_off(
    weights: Path, dataset: Dataset, peer_weights: Path | None, seconds: float
) -> list[dict[str, Any]]:
    """Val AP50 and FP32 latency of one pass, for each setting."""
    model, info = load_model(weights)
    validation, size = dataset.split("val"), info.input_size
    entrants: dict[str, Entrant] = {}
    ap50 = {}
    depth, most = model.architecture.decoder_layers, model.architecture.queries
    for layers, queries in product(range(1, depth + 1), (most // 2, most, 2 * most)):
        name = f"{layers}-layer decoder, {queries} queries"
        runtime = trace(model, info, queries=queries, decoder_layers=layers).open()
        result = evaluate_detector(Detector.at_training_scale(runtime), validation)
        entrants[name], ap50[name] = runtime.run, result.overall.ap50
    if peer_weights:
        detector, nms_iou, scores = yolo.tune(peer_weights, validation, size)
        name = f"{peer_weights.name} {'with' if nms_iou else 'without'} NMS"
        entrants[name] = peer(peer_weights, size, detector.threshold, nms_iou)
        ap50[name] = scores.ap50

    by_heads = sorted(validation.samples, key=lambda sample: sample.heads)
    typical = by_heads[len(by_heads) // 2]
    frame = cv2.resize(read_image(typical.path), (size, size), interpolation=cv2.INTER_AREA)
    times = time_entrants(entrants, frame[None], seconds)
    return [{"name": name, "ap50": ap50[name], "p50_ms": times[name]} for name in entrants]


def plot(points: list[dict[str, Any]], hardware: str, path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for point in points:
        axes.plot(point["p50_ms"], point["ap50"], "o", label=point["name"].replace("$", r"\$"))
    axes.set(xlabel=f"ms, ONNX Runtime FP32, on {hardware}", ylabel="val AP50", xlim=(0, None))
    axes.legend(fontsize="small")
    axes.grid(alpha=0.3)
    save_figure(figure, path)
