"""Even out the channels of a feature map before one 8-bit range has to serve them all."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto

from wheatedge.export.graph import Graph
from wheatedge.export.int8.calibration import calibrate

# A channel that was quiet on the calibration images may not be on others.
_LARGEST_GAIN = 16


def equalise(graph: Graph, convs: list[NodeProto], images: Sequence[np.ndarray]) -> None:
    """Rescale in place each channel that runs from one of `convs`, through a ReLU, to another.

    The first convolution multiplies by what the second divides by, so outputs do not change.
    """
    activations = calibrate(graph, (conv.input[0] for conv in convs), images)
    for first in convs:
        between = graph.activated(first)
        readers = graph.consumers[between]
        if len(readers) != 1 or readers[0] not in convs or between not in activations:
            continue
        before, after = graph.constants[first.input[1]], graph.constants[readers[0].input[1]]
        seen = activations[between]
        spans = np.maximum(np.maximum(seen.highest, -seen.lowest), 1e-12)
        if after.shape[:2] == (len(before), 1):
            # A depthwise reader has its own range for each channel, and absorbs any factor.
            factors, axis = spans, (-1, 1, 1, 1)
        elif after.shape[1] == len(before):
            # Evening out a dense layer's inputs makes its weights uneven, so go only halfway.
            rows = np.abs(after).max(axis=(2, 3))
            columns = (rows / np.maximum(rows.max(axis=1, keepdims=True), 1e-12)).max(axis=0)
            factors, axis = np.sqrt(spans / np.maximum(columns, 1e-3)), (1, -1, 1, 1)
        else:
            continue
        factors = np.maximum(factors / factors.max(), 1 / _LARGEST_GAIN)
        graph.constants[first.input[1]] = before / factors.reshape(-1, 1, 1, 1)
        graph.constants[first.input[2]] = graph.constants[first.input[2]] / factors
        graph.constants[readers[0].input[1]] = after * factors.reshape(axis)
