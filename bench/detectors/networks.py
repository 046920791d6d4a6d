"""Our networks and their peers, timed in turn: as FP32 ONNX, or in FP16 from CUDA graphs."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from wheatedge.bench.detectors.yolo import has_nms_free_head, load_yolo
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.onnx_runtime import open_session
from wheatedge.export.source import load_source
from wheatedge.export.trace import OPSET
from wheatedge.model.deploy import deployable
from wheatedge.model.file import untrained_model
from wheatedge.timing import median_ms
from wheatedge.training.loop.cuda_graphs import record, rehearse

Frame = np.ndarray
"""uint8 RGB (1, size, size, 3), from which every entrant must reach boxes."""
Entrant = Callable[[Frame], object]
PAIRS = {"wh-detr-n": (("yolo11n", "yolo26n"), 512), "wh-detr-l": (("rtdetr-l",), 1024)}


def _peer_network(source: Path | str, nms_free: bool) -> tuple[Any, bool]:
    """An Ultralytics model, fused as its own export does, and whether it needs NMS."""
    keep_peers_offline()
    from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel

    is_detr = source == "rtdetr-l"
    if isinstance(source, Path):
        model = load_yolo(source).model.float()
    else:
        kind = RTDETRDetectionModel if is_detr else DetectionModel
        model = kind(f"{source}.yaml", nc=1, verbose=False)
    head = model.model[-1]
    head.end2end = nms_free = nms_free and has_nms_free_head(model)
    head.export, head.format = True, "onnx"
    return model.eval().fuse(verbose=False), not (is_detr or nms_free)


def peer(
    source: Path | str, size: int, threshold: float = 0.25, nms_iou: float | None = None
) -> Entrant:
    """With its own NMS. Without `nms_iou`, a model that has an NMS-free head uses that."""
    model, has_nms = _peer_network(source, nms_free=nms_iou is None)
    from ultralytics.utils.nms import non_max_suppression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, size, size),)
        program = torch.onnx.export(model, example, opset_version=OPSET, verbose=False)
    assert program is not None
    session = open_session(program.model_proto.SerializeToString())
    name = session.get_inputs()[0].name

    def run(frame: Frame) -> object:
        output = session.run(None, {name: cv2.dnn.blobFromImage(frame[0], 1 / 255)})[0]
        if has_nms:
            return non_max_suppression(torch.from_numpy(output), threshold, nms_iou or 0.5)
        return output

    return run


def time_entrants(entrants: dict[str, Entrant], frame: Frame, seconds: float) -> dict[str, float]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # After NMS, torch's spinning workers would slow the next entrant.
    times = median_ms({name: partial(run, frame) for name, run in entrants.items()}, seconds)
    torch.set_num_threads(threads)
    return times


@torch.no_grad()
def _replayed(network: Callable[[], object], device: str) -> Entrant:
    """The network alone, on pixels that are on the GPU already."""
    # Ultralytics makes some tensors on the host, which a CUDA graph cannot hold.
    with torch.device(device):
        with rehearse():
            network()
        graph, _ = record(network)

    def run(_: Frame, network: object = network) -> None:  # The graph needs its weights alive.
        graph.replay()
        torch.cuda.synchronize()

    return run


def _on_gpu(preset: str, frame: Frame, device: str) -> dict[str, Entrant]:
    peers, size = PAIRS[preset]
    torch.cuda.set_device(torch.device(device).index or 0)
    pixels = torch.from_numpy(frame).to(device)
    ours = deployable(untrained_model(preset, size)[0]).to(device)
    for layer in ours.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.half().to(memory_format=torch.channels_last)
    # Boxes stay in FP32, as they do in an engine.
    mixed = torch.autocast("cuda", torch.float16, cache_enabled=False)
    entrants = {preset: _replayed(partial(mixed(ours.forward), pixels), device)}
    for name in peers:
        model = _peer_network(name, nms_free=True)[0]
        model.to(device, torch.float16, memory_format=torch.channels_last)
        entrants[name] = _replayed(partial(model, pixels.permute(0, 3, 1, 2).half() / 255), device)
    return entrants


def race(preset: str, seconds: float, device: str = "cpu") -> dict[str, Any]:
    """A preset against its peers. Weights are random, which leaves NMS nothing to do."""
    if preset not in PAIRS:
        raise WheatedgeError(f"Only {' and '.join(PAIRS)} have a peer to race, not {preset}.")
    peers, size = PAIRS[preset]
    frame = draw_field(size, 45, seed=0)[0][None]
    if device == "cpu":
        entrants: dict[str, Entrant] = {preset: load_source(preset, size).model.open().run}
        entrants |= {name: peer(name, size) for name in peers}
    else:
        entrants = _on_gpu(preset, frame, device)
    times = time_entrants(entrants, frame, seconds)
    ratio = min(times[name] for name in peers) / times[preset]
    return {"size": size, "p50_ms": times, "ratio": ratio}
