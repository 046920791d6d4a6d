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
from wheatedge.export.trace import trace
from wheatedge.files import replacing
from wheatedge.inference.detector import Detector
from wheatedge.inference.evaluate import in_model_classes, predict
from wheatedge.metrics.scores import score
from wheatedge.model.file import load_model


def trade_off(
    weights: Path, dataset: Dataset, peer_weights: Path | None, seconds: float
) -> list[dict[str, Any]]:
    """Val AP50 and FP32 latency of one pass, for each setting."""
    model, info = load_model(weights)
    samples, size = in_model_classes(dataset.split("val"), info.class_names), info.input_size
    entrants: dict[str, Entrant] = {}
    ap50 = {}
    depth, most = model.architecture.decoder_layers, model.architecture.queries
    for layers, queries in product(range(1, depth + 1), (most // 2, most, 2 * most)):
        name = f"{layers}-layer decoder, {queries} queries"
        runtime = trace(model, info, queries=queries, decoder_layers=layers).open()
        found = predict(Detector(runtime, scale=info.source_scale), samples)
        entrants[name], ap50[name] = runtime.run, score(found, samples, info.threshold).ap50
    if peer_weights:
        nms_iou, threshold, scores = yolo.tune(peer_weights, samples, size)
        name = f"{peer_weights.name} with NMS"
        entrants[name], ap50[name] = peer(peer_weights, size, threshold, nms_iou), scores.ap50

    typical = sorted(samples, key=lambda sample: len(sample.labels))[len(samples) // 2]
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
    with replacing(path) as temporary:
        figure.savefig(temporary)
