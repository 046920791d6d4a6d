"""Graphs broken on purpose, as a faulty build might break them."""

from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper


def _mirrored_kernel(graph):
    name = next(node for node in graph.node if node.op_type == "Conv").input[1]
    tensor = next(tensor for tensor in graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor)[..., ::-1], name))


def _changed_output(name, op_type, value):
    def change(graph):
        for node in graph.node:
            node.output[:] = [f"{n}.whole" if n == name else n for n in node.output]
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), "fault"))
        graph.node.append(helper.make_node(op_type, [f"{name}.whole", "fault"], [name]))

    return change


def _samplers(graph):
    return [node for node in graph.node if node.op_type == "GridSample"]


def _nearest_sampling(graph):
    for node in _samplers(graph):
        next(each for each in node.attribute if each.name == "mode").s = b"nearest"


def _zeroed_level(level, graph):
    for node in _samplers(graph)[level::3]:
        values, node.input[0] = node.input[0], f"{node.output[0]}.zeros"
        zeros = helper.make_node("Sub", [values, values], [node.input[0]])
        graph.node.insert(list(graph.node).index(node), zeros)


# These need a trained model of three levels: a new one ignores what it samples.
SAMPLING_FAULTS = {"nearest sampling": _nearest_sampling} | {
    f"zeroed P{3 + level}": partial(_zeroed_level, level) for level in range(3)
}
FAULTS = {
    "mirrored kernel": _mirrored_kernel,
    "shifted boxes": _changed_output("boxes_xyxy", "Add", 8),
    "overflow": _changed_output("scores", "Mul", np.nan),
    "finds nothing": _changed_output("scores", "Mul", 0),
}


def broken(onnx_bytes, fault):
    model = onnx.load_from_string(onnx_bytes)
    (FAULTS | SAMPLING_FAULTS)[fault](model.graph)
    return model.SerializeToString()
