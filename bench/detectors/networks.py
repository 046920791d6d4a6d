"""Our networks and their peers as FP32 ONNX, timed in turn in one ONNX Runtime."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from wheatedge.bench.detectors.yolo import load_yolo
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.onnx_runtime import open_session
from wheatedge.export.source import load_source
from wheatedge.export.trace import OPSET
from wheatedge.timing import median_ms

Frame = np.ndarray
"""uint8 RGB (1, size, size, 3), from which every entrant must reach boxes."""
Entrant = Callable[[Frame], object]
PAIRS = {"wh-detr-n": ("yolo11n", 512), "wh-detr-l": ("rtdetr-l", 1024)}


def peer(source: Path | str, size: int, threshold: float = 0.25, nms_iou: float = 0.5) -> Entrant:
    """An Ultralytics model, fused as its own export does, with its own NMS where it has one."""
    keep_peers_offline()
    from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel
    from ultralytics.utils.nms import non_max_suppression

    has_nms = source != "rtdetr-l"
    if isinstance(source, Path):
        model = load_yolo(source).model.float()
    else:
        kind = DetectionModel if has_nms else RTDETRDetectionModel
        model = kind(f"{source}.yaml", nc=1, verbose=False)
    model = model.eval().fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, size, size),)
        program = torch.onnx.export(model, example, opset_version=OPSET, verbose=False)
    assert program is not None
    session = open_session(program.model_proto.SerializeToString())
    name = session.get_inputs()[0].name

    def run(frame: Frame) -> object:
        output = session.run(None, {name: cv2.dnn.blobFromImage(frame[0], 1 / 255)})[0]
        return (
            non_max_suppression(torch.from_numpy(output), threshold, nms_iou) if has_nms else output
        )

    return run


def time_entrants(entrants: dict[str, Entrant], frame: Frame, seconds: float) -> dict[str, float]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # After NMS, torch's spinning workers would slow the next entrant.
    times = median_ms({name: partial(run, frame) for name, run in entrants.items()}, seconds)
    torch.set_num_threads(threads)
    return times


def race(preset: str, seconds: float) -> dict[str, Any]:
    """A preset against its peer. Weights are random, which leaves the peer's NMS nothing to do."""
    if preset not in PAIRS:
        raise WheatedgeError(f"Only {' and '.join(PAIRS)} have a peer to race, not {preset}.")
    name, size = PAIRS[preset]
    entrants = {preset: load_source(preset, size).model.open().run, name: peer(name, size)}
    times = time_entrants(entrants, draw_field(size, 45, seed=0)[0][None], seconds)
    return {"size": size, "p50_ms": times, "ratio": times[name] / times[preset]}
