"""TensorRT's form: a symmetric quantise and dequantise before each convolution; float biases."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto

from wheatedge.export.graph import Draft, Graph, rewired
from wheatedge.export.int8.calibration import calibrate
from wheatedge.export.int8.weights import peaks, round_weights


def write_for_tensorrt(
    graph: Graph, convs: list[NodeProto], images: Sequence[np.ndarray]
) -> onnx.ModelProto:
    activations = calibrate(graph, (conv.input[0] for conv in convs), images)
    draft, geometry = Draft(graph), graph.geometry()
    rounded: dict[str, str] = {}
    for node in graph.nodes:
        inputs = list(node.input)
        # A residual sum fuses into its convolution only if the skipped input is 8-bit too.
        if node.op_type in ("Conv", "Add") and node.output[0] not in geometry:
            inputs = [rounded.get(name, name) for name in inputs]
        if node in convs:
            weight, bias = (graph.constants[name] for name in node.input[1:])
            steps = _as_half(peaks(weight) / 127)
            levels, bias = round_weights(weight, bias, steps, 127, activations[node.input[0]])
            zeros = np.zeros(len(steps), np.int8)
            inputs[1:] = (
                draft.add("DequantizeLinear", levels, steps, zeros, axis=0),
                draft.keep(bias),
            )
        draft.nodes.append(rewired(node, inputs, node.output))
        for name in activations.keys() & node.output:
            grid = _as_half(activations[name].best_grid(symmetric=True)[0]), np.array(0, np.int8)
            quantised = draft.add("QuantizeLinear", name, *grid)
            rounded[name] = draft.add("DequantizeLinear", quantised, *grid)
    return draft.finish()


def _as_half(steps: np.ndarray | float) -> np.ndarray:
    """Steps become FP16 with the rest of the graph, which must not change them."""
    return np.array(np.maximum(steps, np.finfo(np.float16).tiny), np.float16).astype(np.float32)
