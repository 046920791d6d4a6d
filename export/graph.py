"""An ONNX graph, indexed for the walks that choose each node's precision."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper

from wheatedge.export.runtime.base import INPUT_NAME
from wheatedge.export.runtime.onnx_runtime import open_session

_WEIGHTED = ("Conv", "Gemm", "MatMul")


class Graph:
    """Reads a copy of a model. A node is known by its first output's name."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = onnx.shape_inference.infer_shapes(proto)
        graph = self.proto.graph
        self.nodes = list(graph.node)
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)
        self.floats = {name for name, value in self.constants.items() if value.dtype == np.float32}
        self.floats |= {
            value.name
            for value in (*graph.value_info, *graph.output)
            if value.type.tensor_type.elem_type == TensorProto.FLOAT
        }
        self.shapes = {
            value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
            for value in graph.value_info
        }
        """With 0 for a dimension that can vary."""

    def has_weights(self, node: NodeProto) -> bool:
        return node.op_type in _WEIGHTED and any(name in self.constants for name in node.input[:2])

    def activated(self, node: NodeProto) -> str:
        """The node's output, or that of the ReLU which alone reads it."""
        readers = self.consumers[node.output[0]]
        is_activated = [reader.op_type for reader in readers] == ["Relu"]
        return (readers[0] if is_activated else node).output[0]

    def geometry(self) -> set[str]:
        """The nodes that compute boxes, scores, sampling places and the ranking of cells.

        They are found from the graph's ends: back to the layers that predict them, and on from
        there to the layers that read them. FP16 holds a coordinate near 1024 to half a pixel,
        and rounds neighbouring scores into ties.
        """
        ends = [output.name for output in self.proto.graph.output]
        ends += [node.input[1] for node in self.nodes if node.op_type == "GridSample"]
        ends += [node.input[0] for node in self.nodes if node.op_type in ("TopK", "Floor")]
        found: set[str] = set()
        while ends:
            name = ends.pop()
            node = self.producer.get(name)
            if node is not None and name in self.floats and node.output[0] not in found:
                found.add(node.output[0])
                if not self.has_weights(node):
                    ends.extend(node.input)
        for node in self.nodes:
            sources = (self.producer.get(name) for name in node.input if name in self.floats)
            follows = any(source is not None and source.output[0] in found for source in sources)
            if follows and not self.has_weights(node):
                found.add(node.output[0])
        return found

    def observe(
        self,
        names: Iterable[str],
        summarise: Callable[[Draft, str], list[str]],
        images: Iterable[np.ndarray],
    ) -> dict[str, list[np.ndarray]]:
        """For each named tensor, each of the summaries that `summarise` adds, stacked over images.

        Summaries are made inside the graph: a large model's tensors would not fit a small board
        all at once.
        """
        draft, wanted = Draft(self), set(names)
        summaries: dict[str, list[str]] = {}
        for node in self.nodes:
            draft.nodes.append(node)
            summaries |= {name: summarise(draft, name) for name in node.output if name in wanted}
        outputs = [output for each in summaries.values() for output in each]
        proto = draft.finish([onnx.ValueInfoProto(name=output) for output in outputs])
        session = open_session(proto.SerializeToString(), as_written=True)
        runs = [session.run(outputs, {INPUT_NAME: batch}) for batch in images]
        stacked = dict(zip(outputs, map(np.stack, zip(*runs, strict=True)), strict=True))
        return {name: [stacked[output] for output in each] for name, each in summaries.items()}


class Draft:
    """A new list of nodes for a graph, in which constants and results name themselves."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._constants = graph, dict(graph.constants)
        self.nodes: list[NodeProto] = []
        # The graph may have been rewritten before, and so hold names of this form.
        self._taken = {*graph.constants, *graph.producer}

    def keep(self, constant: np.ndarray) -> str:
        name = self._fresh("constant")
        self._constants[name] = constant
        return name

    def add(self, op_type: str, *inputs: str | np.ndarray, output: str = "", **options: Any) -> str:
        names = [each if isinstance(each, str) else self.keep(each) for each in inputs]
        output = output or self._fresh(op_type)
        self.nodes.append(onnx.helper.make_node(op_type, names, [output], output, **options))
        return output

    def finish(self, outputs: Sequence[onnx.ValueInfoProto] = ()) -> onnx.ModelProto:
        """A model of the nodes and constants that its outputs need, by default the graph's own."""
        old = self._graph.proto
        outputs = outputs or old.graph.output
        used = {output.name for output in outputs}
        for node in reversed(self.nodes):
            if not used.isdisjoint(node.output):
                used.update(filter(None, node.input))
        nodes = [node for node in self.nodes if not used.isdisjoint(node.output)]
        tensors = [numpy_helper.from_array(v, n) for n, v in self._constants.items() if n in used]
        graph = onnx.helper.make_graph(nodes, old.graph.name, old.graph.input, outputs, tensors)
        return onnx.helper.make_model(
            graph, opset_imports=old.opset_import, ir_version=old.ir_version
        )

    def _fresh(self, kind: str) -> str:
        names = (f"{kind}.{number}" for number in count(len(self._taken)))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def rewired(node: NodeProto, inputs: Iterable[str], outputs: Iterable[str]) -> NodeProto:
    copy = onnx.helper.make_node(node.op_type, list(inputs), list(outputs), node.name)
    copy.attribute.extend(node.attribute)
    return copy
