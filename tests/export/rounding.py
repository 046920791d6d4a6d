"""FP16 as a GPU stores it. ONNX Runtime on a CPU keeps most FP16 tensors in FP32."""

import numpy as np
from onnx import TensorProto, helper

from wheatedge.export.graph import rewired


def rounded_to_half(graph, full_nodes):
    """The FP32 graph, with every value that the FP16 graph holds in FP16 rounded to it."""
    nodes, constants = [], dict(graph.constants)

    def rounded(name):
        if name not in graph.floats:
            return name
        twin = f"{name}.{len(nodes)}.{len(constants)}"
        if name in constants:
            constants[twin] = constants[name].astype(np.float16).astype(np.float32)
            return twin
        nodes.append(helper.make_node("Cast", [name], [f"{twin}.half"], to=TensorProto.FLOAT16))
        nodes.append(helper.make_node("Cast", [f"{twin}.half"], [twin], to=TensorProto.FLOAT))
        return twin

    for node in graph.nodes:
        inputs = [
            name
            if node.output[0] in full_nodes
            and (name not in graph.producer or graph.producer[name].output[0] in full_nodes)
            else rounded(name)
            for name in node.input
        ]
        nodes.append(rewired(node, inputs, node.output))
    return graph.rebuilt(nodes, constants)
