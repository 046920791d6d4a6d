"""A sheet of photos above their activation heat maps, as in the WH-DETR paper's Figure 10."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from wheatedge.data.dataset import Sample, spread
from wheatedge.drawing import draw_boxes, save_figure
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.source import open_source
from wheatedge.inference.view import View
from wheatedge.model.activation import heat_map
from wheatedge.model.file import load_network

_PHOTOS, _SIDE = 4, 448


def draw_heat_maps(model: Path, samples: Sequence[Sample], threshold: float, path: Path) -> None:
    """For a few samples spread over the set: the first tile of each, at the training scale."""
    network, info = load_network(model)
    runtime = TorchRuntime(network, info)
    size, scale, columns = info.input_size, info.source_scale, []
    for sample in spread(samples, _PHOTOS):
        view = View(runtime, open_source(sample.path), scale)
        seen = view.render(view.tiles[0])[0]
        shown = cv2.resize(seen, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        heat = heat_map(network, torch.from_numpy(seen), threshold).numpy()
        # The hottest cell lies far above the rest, so the colours saturate at half of it.
        levels = cv2.convertScaleAbs(cv2.resize(heat, (_SIDE, _SIDE)), alpha=2 * 255)
        colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
        labelled = draw_boxes(shown, sample.boxes_xyxy * scale * _SIDE / size)
        columns.append(np.vstack([labelled, cv2.addWeighted(shown, 0.4, colours, 0.6, 0)]))
    save_figure(np.hstack(columns), path)
