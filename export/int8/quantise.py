"""Choose the convolutions to quantise, prepare them, and hand them to the target's writer."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto

from wheatedge.export.graph import Graph
from wheatedge.export.int8.equalise import equalise
from wheatedge.export.int8.for_cpu import write_for_cpu
from wheatedge.export.int8.for_tensorrt import write_for_tensorrt


def to_int8(graph: Graph, images: Sequence[np.ndarray], target: str) -> onnx.ModelProto:
    """Every convolution but those that predict boxes and scores. `graph` is used up."""
    geometry = graph.geometry()
    convs = [n for n in graph.nodes if n.op_type == "Conv" and n.output[0] not in geometry]
    for conv in convs:
        _own_parameters(graph, conv)
    equalise(graph, convs, images)
    return (write_for_cpu if target == "cpu" else write_for_tensorrt)(graph, convs, images)


def _own_parameters(graph: Graph, conv: NodeProto) -> None:
    """Give it a bias, and parameters that no other node shares."""
    weight = graph.constants[conv.input[1]]
    has_bias = len(conv.input) > 2 and conv.input[2]
    bias = graph.constants[conv.input[2]] if has_bias else np.zeros(len(weight), np.float32)
    owned = {f"{conv.output[0]}.weight": weight, f"{conv.output[0]}.bias": bias}
    graph.constants |= owned
    conv.input[1:] = list(owned)
