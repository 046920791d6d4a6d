"""A sheet of photos above their activation heat maps, as in the WH-DETR paper's Figure 10."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image
from wheatedge.drawing import draw_boxes
from wheatedge.files import replacing
from wheatedge.kernels.records import PAD
from wheatedge.model.activation import heat_map
from wheatedge.model.file import load_network

_PHOTOS, _SIDE = 4, 448


def draw_heat_maps(model: Path, samples: Sequence[Sample], threshold: float, path: Path) -> None:
    """For a few samples spread over the set: the first tile of each, at the training scale."""
    network, info = load_network(model)
    size, scale, columns = info.input_size, info.source_scale, []
    for index in np.unique(np.linspace(0, len(samples) - 1, _PHOTOS).round().astype(int)):
        sample, side = samples[index], round(size / scale)
        window = read_image(sample.path)[:side, :side]
        below, beside = side - window.shape[0], side - window.shape[1]
        padded = np.pad(window, ((0, below), (0, beside), (0, 0)), constant_values=PAD)
        seen, shown = (
            cv2.resize(padded, (n, n), interpolation=cv2.INTER_AREA) for n in (size, _SIDE)
        )
        heat = heat_map(network, torch.from_numpy(seen), threshold).numpy()
        # The root lets a sure head, whose score hardly moves any more, still show.
        levels = cv2.convertScaleAbs(cv2.resize(np.sqrt(heat), (_SIDE, _SIDE)), alpha=255)
        colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
        labelled = draw_boxes(shown, sample.boxes_xyxy * _SIDE / side)
        columns.append(np.vstack([labelled, cv2.addWeighted(shown, 0.4, colours, 0.6, 0)]))
    with replacing(path) as temporary:
        Image.fromarray(np.hstack(columns)).save(temporary, quality=90)
