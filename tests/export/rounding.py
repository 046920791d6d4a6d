"""FP16 as a GPU stores it. ONNX Runtime on a CPU keeps most FP16 tensors in FP32."""

import numpy as np
from onnx import TensorProto

from wheatedge.export.graph import Draft, rewired


def rounded_to_half(graph, full_nodes):
    """The FP32 graph, with every value that the FP16 graph holds in FP16 rounded to it."""
    draft = Draft(graph)

    def rounded(name):
        if name not in graph.floats:
            return name
        if name in graph.constants:
            return draft.keep(graph.constants[name].astype(np.float16).astype(np.float32))
        half = draft.add("Cast", name, to=TensorProto.FLOAT16)
        return draft.add("Cast", half, to=TensorProto.FLOAT)

    for node in graph.nodes:
        inputs = [
            name
            if node.output[0] in full_nodes
            and (name not in graph.producer or graph.producer[name].output[0] in full_nodes)
            else rounded(name)
            for name in node.input
        ]
        draft.nodes.append(rewired(node, inputs, node.output))
    return draft.finish()
