"""Graphs broken on purpose, in the ways that TensorRT builds have been known to go wrong."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def _nearest_sampling(graph):
    for node in graph.node:
        for attribute in node.attribute:
            if node.op_type == "GridSample" and attribute.name == "mode":
                attribute.s = b"nearest"


def _changed_output(name, op_type, value):
    def change(graph):
        for node in graph.node:
            node.output[:] = [f"{n}.whole" if n == name else n for n in node.output]
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), "fault"))
        graph.node.append(helper.make_node(op_type, [f"{name}.whole", "fault"], [name]))

    return change


FAULTS = {
    "nearest sampling": _nearest_sampling,
    "shifted boxes": _changed_output("boxes_xyxy", "Add", 8),
    "overflow": _changed_output("scores", "Mul", np.nan),
    "finds nothing": _changed_output("scores", "Mul", 0),
}


def broken(onnx_bytes, fault):
    model = onnx.load_from_string(onnx_bytes)
    FAULTS[fault](model.graph)
    return model.SerializeToString()
