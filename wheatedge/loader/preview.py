"""A sheet of augmented images with their boxes."""

import math
from itertools import chain, islice, repeat

import numpy as np
from numpy.typing import NDArray

from wheatedge.drawing import draw_boxes
from wheatedge.loader.loader import Loader

_GAP = 4


def draw_sheet(loader: Loader, count: int) -> NDArray[np.uint8]:
    """The loader's next `count` images in a grid, over several epochs if its set is small."""
    columns, step = math.ceil(math.sqrt(count)), loader.size + _GAP
    sheet = np.full((-(-count // columns) * step - _GAP, columns * step - _GAP, 3), 255, np.uint8)
    batches = chain.from_iterable(repeat(loader))
    pairs = (pair for batch in batches for pair in zip(batch.images, batch.boxes_xyxy, strict=True))
    for index, (image, boxes) in enumerate(islice(pairs, count)):
        top, left = index // columns * step, index % columns * step
        drawn = draw_boxes(image.permute(1, 2, 0).cpu().numpy(), boxes.cpu().numpy())
        sheet[top : top + loader.size, left : left + loader.size] = drawn
    return sheet
