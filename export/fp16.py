"""Write FP16 into a graph, wherever it can neither overflow nor blur a box."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto

from wheatedge.export.graph import Draft, Graph, rewired

_HALF = np.finfo(np.float16)
# Other photos will excite the network more than the few that were looked at.
_LARGEST = float(_HALF.max) / 8
# The inputs that ONNX requires to be FP32, whatever the type of the data.
_ALWAYS_FULL = {("Resize", 1), ("Resize", 2)}


def choose_full_nodes(graph: Graph, images: Sequence[np.ndarray]) -> set[str]:
    """The nodes to keep in FP32: the boxes' geometry, and those whose values FP16 cannot hold.

    ONNX Runtime computes most FP16 nodes in FP32 on a CPU, so running the converted graph there
    would not show an overflow. The ranges are read from the FP32 graph instead.
    """
    size = images[0].shape[1]
    checks = (np.indices((size, size)) // 8).sum(axis=0) % 2
    harsh = [
        np.zeros_like(images[0]) + np.uint8(255 * value) for value in (0, 1, checks[..., None])
    ]
    computed = [name for name in graph.producer if name in graph.floats]
    peaks = graph.observe(computed, _peak, [*images, *harsh])
    # Infinity, which pads a map before pooling, is the same in FP16.
    unsafe = {name for name, (peak,) in peaks.items() if _LARGEST < peak.max() < np.inf}
    for name in graph.floats.intersection(graph.constants):
        peak = np.abs(graph.constants[name]).max(initial=0)
        if _LARGEST < peak < np.inf or 0 < peak < _HALF.smallest_normal:
            unsafe.add(name)
    touched = {n.output[0] for n in graph.nodes if not unsafe.isdisjoint((*n.input, *n.output))}
    return graph.geometry() | touched


def _peak(draft: Draft, name: str) -> list[str]:
    return [draft.add("ReduceMax", draft.add("Abs", name), keepdims=0)]


def to_fp16(graph: Graph, full_nodes: set[str]) -> onnx.ModelProto:
    """Every other node computes in FP16. Casts are explicit: TensorRT refuses mixed inputs."""
    draft = Draft(graph)
    halves: set[str] = set()

    @cache
    def as_type(name: str, half: bool) -> str:
        if name not in graph.floats or (name in halves) == half:
            return name
        if name in graph.constants:
            return draft.keep(graph.constants[name].astype(np.float16))
        return draft.add("Cast", name, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)

    for node in graph.nodes:
        if node.op_type == "Shape":  # It reads no values, so it needs no cast.
            draft.nodes.append(node)
            continue
        makes_floats = node.op_type == "Cast" or not graph.floats.isdisjoint(node.input)
        half = makes_floats and node.output[0] not in full_nodes
        inputs = [
            as_type(name, half and (node.op_type, index) not in _ALWAYS_FULL)
            for index, name in enumerate(node.input)
        ]
        node = rewired(node, inputs, node.output)
        if half:
            halves.update(graph.floats.intersection(node.output))
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                    attribute.i = TensorProto.FLOAT16
        draft.nodes.append(node)
    return draft.finish()
