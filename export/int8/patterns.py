"""Parts of the network that ONNX Runtime's integer kernels run slowly as they are written."""

import numpy as np
from onnx import NodeProto

from wheatedge.export.graph import Graph, attributes_of
from wheatedge.export.runtime.base import INPUT_NAME


def is_plain_stem(graph: Graph, conv: NodeProto) -> bool:
    """Whether it is a padded 3x3 convolution, of stride 2, of the input's own pixels."""
    name = conv.input[0]
    for op_type in ("Transpose", "Cast"):
        if name not in graph.producer or graph.producer[name].op_type != op_type:
            return False
        name = graph.producer[name].input[0]
    attributes, weight = attributes_of(conv), graph.constants[conv.input[1]]
    found = name, weight.shape[1:], attributes.get("strides"), attributes.get("pads")
    return found == (INPUT_NAME, (3, 3, 3), [2, 2], [1, 1, 1, 1])


def pack_stem(weight: np.ndarray) -> tuple[np.ndarray, dict[str, list[int]]]:
    """The weights and attributes of a plain stem, for rows read as groups of four bytes.

    The fast kernel needs a multiple of four input channels, and RGB has three. A step of three
    groups is four pixels, and gives two neighbouring outputs as one cell of twice the channels.
    """
    channels = len(weight)
    # The window holds 16 bytes of three rows, and starts four bytes before its first pixel.
    packed = np.zeros((2, channels, 3, 16), weight.dtype)
    packed[0, ..., 1:10] = packed[1, ..., 7:16] = weight.transpose(0, 2, 3, 1).reshape(-1, 3, 9)
    attributes = {"strides": [2, 3], "pads": [1, 1, 1, 0]}
    return packed.reshape(2 * channels, 3, 4, 4).transpose(0, 3, 1, 2), attributes


def shuffled_pair(graph: Graph, reshape: NodeProto) -> list[str]:
    """The two maps whose channels this node finishes interleaving, as in GSConv; else none."""
    stack = graph.producer.get(reshape.input[0])
    if stack is None or stack.op_type != "Concat" or attributes_of(stack)["axis"] != 2:
        return []
    # Where one layer alone reads the result, its own reshape has been merged into this one.
    before, after = (graph.shapes.get(name, ()) for name in (stack.output[0], reshape.output[0]))
    if len(before) != 5 or after[1:] != (2 * before[1], *before[3:]):
        return []
    parts = [graph.producer.get(name) for name in stack.input]
    pair = [part.input[0] for part in parts if part is not None and part.op_type == "Unsqueeze"]
    return pair if len(pair) == len(parts) == 2 else []


def is_nearest_resize(node: NodeProto) -> bool:
    """Whether it resizes as torch does by default, taking cell floor(i * old / new)."""
    attributes = attributes_of(node)
    names = "mode", "nearest_mode", "coordinate_transformation_mode"
    found = [attributes.get(name) for name in names]
    return node.op_type == "Resize" and found == [b"nearest", b"floor", b"asymmetric"]


def listed_map(graph: Graph, transpose: NodeProto) -> str | None:
    """The map that this node finishes turning into (batch, cells, channels), if it does."""
    flatten = graph.producer.get(transpose.input[0]) if transpose.op_type == "Transpose" else None
    if flatten is None or flatten.op_type != "Reshape":
        return None
    before, after = (graph.shapes.get(name, ()) for name in (flatten.input[0], flatten.output[0]))
    flattens = len(before) == 4 and after[1:] == (before[1], before[2] * before[3])
    return flatten.input[0] if flattens and attributes_of(transpose)["perm"] == [0, 2, 1] else None
