"""Write INT8 into a graph's convolutions, in the form that each target runs fast.

| target   | activations          | weights | bias  | between convolutions                  |
| cpu      | uint8, zero point    | 7 bits  | int32 | stays 8-bit through sums and pooling  |
| tensorrt | int8, symmetric      | 8 bits  | float | left for TensorRT to fuse             |

Without VNNI, an x86 processor adds pairs of products in 16 bits, which 8-bit weights overflow.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto

from wheatedge.export.calibration import Activations, calibrate
from wheatedge.export.equalise import equalise
from wheatedge.export.graph import Graph, rewired

_KEEP_VALUES = ("MaxPool", "Resize")
_JOIN_MAPS = ("Add", "Concat", "Mul")
# TensorRT's scales become FP16 with the rest of the graph.
_SMALLEST_HALF = float(np.finfo(np.float16).smallest_normal)


def to_int8(graph: Graph, images: Sequence[np.ndarray], target: str) -> onnx.ModelProto:
    geometry = graph.geometry()
    convs = [n for n in graph.nodes if n.op_type == "Conv" and n.output[0] not in geometry]
    for conv in convs:
        _own_parameters(graph, conv)
    grid_of = {conv.input[0]: conv.input[0] for conv in convs}
    """Each 8-bit tensor, and the tensor whose step and zero point it takes."""
    readers = {conv.output[0] for conv in convs}
    if target == "cpu":
        _extend_between_convs(graph, convs, geometry, grid_of, readers)
    else:
        # A residual sum fuses into its convolution only if the skipped input is 8-bit too.
        readers |= {node.output[0] for node in graph.nodes if node.op_type == "Add"} - geometry
    activations = calibrate(graph, grid_of, images)
    equalise(graph, convs, activations)

    writer = _Writer(graph, for_cpu=target == "cpu")
    grids = {name: writer.grid(name, activations[name]) for name in set(grid_of.values())}
    for node in graph.nodes:
        inputs = list(node.input)
        # ONNX Runtime fuses a convolution only if nothing reads its output but the quantiser.
        if node.output[0] in readers or target == "cpu":
            inputs = [f"{name}.dequantised" if name in grid_of else name for name in inputs]
        if node in convs:
            step = writer.constants[grids[grid_of[node.input[0]]][0]]
            inputs[1:] = writer.parameters(node, activations[node.input[0]], step)
        elif node.op_type == "Mul" and node.output[0] in readers:
            inputs = [writer.factor(name) if name in graph.constants else name for name in inputs]
        writer.nodes.append(rewired(node, inputs, node.output))
        for name in grid_of.keys() & node.output:
            writer.round_trip(name, grids[grid_of[name]])
    return graph.rebuilt(writer.nodes, writer.constants)


def _own_parameters(graph: Graph, conv: NodeProto) -> None:
    """Give it a bias, and parameters that no other node shares."""
    weight = graph.constants[conv.input[1]]
    has_bias = len(conv.input) > 2 and conv.input[2]
    bias = graph.constants[conv.input[2]] if has_bias else np.zeros(len(weight), np.float32)
    owned = {f"{conv.output[0]}.weight": weight, f"{conv.output[0]}.bias": bias}
    graph.constants |= owned
    conv.input[1:] = list(owned)


def _extend_between_convs(
    graph: Graph,
    convs: list[NodeProto],
    geometry: set[str],
    grid_of: dict[str, str],
    readers: set[str],
) -> None:
    """Add the convolutions' outputs, and the nodes that only pool or join 8-bit maps."""
    grid_of |= {name: name for name in map(graph.activated, convs)}
    for node in graph.nodes:
        output = node.output[0]
        if output in geometry:
            continue
        if node.op_type in _KEEP_VALUES and node.input[0] in grid_of:
            grid_of[output] = grid_of[node.input[0]]
            readers.add(output)
        elif node.op_type in _JOIN_MAPS and not grid_of.keys().isdisjoint(node.input):
            scales = node.op_type == "Mul" and any(
                name in graph.constants and graph.constants[name].size == 1 for name in node.input
            )
            if scales or grid_of.keys() >= set(node.input):
                grid_of[output] = output
                readers.add(output)


class _Writer:
    def __init__(self, graph: Graph, for_cpu: bool) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = dict(graph.constants)
        self._for_cpu = for_cpu

    def grid(self, name: str, seen: Activations) -> list[str]:
        step, zero = seen.best_grid(symmetric=not self._for_cpu)
        zero_point = np.array(zero, np.uint8 if self._for_cpu else np.int8)
        return self._store(name, step=self._storable(np.array(step)), zero=zero_point)

    def round_trip(self, name: str, grid: list[str]) -> None:
        self._add("QuantizeLinear", [name, *grid], f"{name}.quantised")
        self._add("DequantizeLinear", [f"{name}.quantised", *grid], f"{name}.dequantised")

    def parameters(self, conv: NodeProto, seen: Activations, input_step: np.ndarray) -> list[str]:
        _, weight_name, bias_name = conv.input
        weight, bias = self.constants[weight_name], self.constants[bias_name]
        depthwise = weight.shape[1] == 1
        largest = 63 if self._for_cpu and not depthwise else 127
        steps = np.abs(weight).max(axis=(1, 2, 3)) / largest
        if self._for_cpu:  # A dead channel's step must not be so fine that its bias overflows.
            steps = np.maximum(steps, np.abs(bias) / input_step / 2**30)
        steps = self._storable(steps)
        levels = np.round(weight / steps[:, None, None, None]).clip(-largest, largest)

        # Rounding errors do not cancel on inputs that are mostly positive: the bias undoes that.
        errors = (levels * steps[:, None, None, None] - weight).sum(axis=(2, 3))
        means = seen.cells.mean(axis=0).reshape(-1, weight.shape[1])
        bias = bias - (errors * means.repeat(len(weight) // len(means), axis=0)).sum(axis=1)

        weight_name = self._dequantised(weight_name, levels.astype(np.int8), steps)
        if not self._for_cpu:
            self.constants[bias_name] = bias.astype(np.float32)
            return [weight_name, bias_name]
        bias_levels = np.round(bias / (steps * input_step)).astype(np.int32)
        return [weight_name, self._dequantised(bias_name, bias_levels, steps * input_step)]

    def factor(self, name: str) -> str:
        """A single number, exactly: it is one step above or below the zero point."""
        value, twin = self.constants[name], f"{name}.{len(self.nodes)}"
        step = np.array(abs(value.item()) or 1, np.float32)
        level = (1 + np.sign(value)).astype(np.uint8)
        parts = self._store(twin, levels=np.asarray(level), step=step, zero=np.array(1, np.uint8))
        return self._add("DequantizeLinear", parts, twin)

    def _dequantised(self, name: str, levels: np.ndarray, steps: np.ndarray) -> str:
        zeros = np.zeros(len(steps), levels.dtype)
        parts = self._store(name, levels=levels, step=steps, zero=zeros)
        return self._add("DequantizeLinear", parts, f"{name}.dequantised", axis=0)

    def _storable(self, steps: np.ndarray) -> np.ndarray:
        if self._for_cpu:
            return np.array(np.maximum(steps, 1e-12), np.float32)
        return np.array(np.maximum(steps, _SMALLEST_HALF), np.float16).astype(np.float32)

    def _store(self, owner: str, **parts: np.ndarray) -> list[str]:
        named = {f"{owner}.{part}": value for part, value in parts.items()}
        self.constants |= named
        return list(named)

    def _add(self, op_type: str, inputs: list[str], output: str, **attributes: int) -> str:
        self.nodes.append(onnx.helper.make_node(op_type, inputs, [output], output, **attributes))
        return output
