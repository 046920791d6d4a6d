"""ONNX Runtime's form: its own integer operators, on uint8 maps with their channels last.

Given quantise and dequantise pairs, it finds the integer convolutions by itself, but pools and
joins their maps channels first, and the transposing costs a third of what INT8 saved.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto

from wheatedge.export.graph import Draft, Graph, attributes_of
from wheatedge.export.int8.calibration import calibrate
from wheatedge.export.int8.patterns import (
    is_nearest_resize,
    is_plain_stem,
    listed_map,
    pack_stem,
    shuffled_pair,
)
from wheatedge.export.int8.weights import peaks, round_weights
from wheatedge.export.runtime.base import INPUT_NAME

_DOMAIN = "com.microsoft"
_SMALLEST_STEP = 1e-12


class _Map(NamedTuple):
    """A uint8 tensor (batch, rows, columns, channels) that stands for (value - zero) * step."""

    tensor: str
    step: np.ndarray
    zero: np.ndarray


def write_for_cpu(
    graph: Graph, convs: list[NodeProto], images: Sequence[np.ndarray]
) -> onnx.ModelProto:
    sources_of = _choose_nodes(graph, convs)
    writer = _Writer(graph, sources_of, images)
    for node in graph.nodes:
        if node.output[0] in sources_of or node in convs:
            writer.in_integers(node)
        elif (listed := listed_map(graph, node)) and listed in sources_of:
            writer.as_tokens(listed, node.output[0])
        else:
            writer.draft.nodes.append(node)
    model = writer.draft.finish()
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return model


def _choose_nodes(graph: Graph, convs: list[NodeProto]) -> dict[str, list[str]]:
    """Each map to make in integers, and the maps that it is made from."""
    sources_of = {graph.activated(conv): [conv.input[0]] for conv in convs}
    geometry = graph.geometry()
    others = [node for node in graph.nodes if node.output[0] not in geometry]
    sources_of |= {node.output[0]: [node.input[0]] for node in others if is_nearest_resize(node)}
    known = {*sources_of, *(sources[0] for sources in sources_of.values())}
    for node in others:
        sources = [name for name in node.input if name not in graph.constants]
        constants = [graph.constants[name] for name in node.input if name in graph.constants]
        if node.op_type == "Mul":
            can = len(constants) == 1 and constants[0].size == 1 and constants[0].item() >= 0
        elif node.op_type == "Reshape":
            can = bool(sources := shuffled_pair(graph, node))
        else:
            joins_channels = node.op_type == "Concat" and attributes_of(node)["axis"] == 1
            can = (node.op_type in ("Add", "MaxPool") or joins_channels) and not constants
        if can and known.issuperset(sources):
            sources_of[node.output[0]] = sources
            known.add(node.output[0])
    return sources_of


class _Writer:
    def __init__(
        self, graph: Graph, sources_of: dict[str, list[str]], images: Sequence[np.ndarray]
    ) -> None:
        self.draft = Draft(graph)
        self._graph, self._sources_of = graph, sources_of
        names = [name for output, sources in sources_of.items() for name in (output, *sources)]
        self._seen = calibrate(graph, names, images)
        self._maps: dict[str, _Map] = {}

    def in_integers(self, node: NodeProto) -> None:
        if node.op_type == "Relu":  # Its convolution clamps at a zero point of 0.
            return
        name = self._graph.activated(node) if node.op_type == "Conv" else node.output[0]
        made = self._maps[name] = self._make(node, name)
        # For the nodes that stay in FP32. Where there are none, these two are dropped.
        floats = self.draft.add("DequantizeLinear", *made)
        self.draft.add("Transpose", floats, output=name, perm=[0, 3, 1, 2])

    def as_tokens(self, name: str, output: str) -> None:
        shape = np.array([0, -1, len(self._seen[name].lowest)])
        floats = self.draft.add("DequantizeLinear", *self._maps[name])
        self.draft.add("Reshape", floats, shape, output=output)

    def _make(self, node: NodeProto, name: str) -> _Map:
        add, attributes = self.draft.add, attributes_of(node)
        if node.op_type == "Conv":
            return self._convolution(node, name)
        first, *rest = maps = [self._map_of(source) for source in self._sources_of[name]]
        if node.op_type == "Mul":
            (factor,) = (self._graph.constants[n] for n in node.input if n in self._graph.constants)
            return first._replace(step=_step(first.step * factor.item()))
        if node.op_type == "MaxPool":
            attributes.pop("storage_order", None)
            pooled = add("NhwcMaxPool", first.tensor, domain=_DOMAIN, **attributes)
            return first._replace(tensor=pooled)
        if node.op_type == "Resize":
            # Gather copies whole cells and rows, where Resize copies byte by byte.
            tensor, old, new = first.tensor, self._seen[node.input[0]].sides, self._seen[name].sides
            for side in (1, 0):
                nearest = np.arange(new[side]) * old[side] // new[side]
                tensor = add("Gather", tensor, nearest, axis=1 + side)
            return first._replace(tensor=tensor)
        grid = self._grid(name)
        if node.op_type == "Add":
            return _Map(add("QLinearAdd", *first, *rest[0], *grid, domain=_DOMAIN), *grid)
        if node.op_type == "Concat":
            parts = (part for each in maps for part in each)
            return _Map(add("QLinearConcat", *grid, *parts, domain=_DOMAIN, axis=3), *grid)
        # Interleaving single bytes is slower than multiplying by the permutation's matrix, which
        # also takes each half from its own range to the shared one.
        half = len(self._seen[name].lowest) // 2
        order = np.arange(2 * half).reshape(2, -1).T.ravel()
        matrix = np.eye(2 * half, dtype=np.int8)[order, :, None, None]
        tensors, steps, zeros = zip(*maps, strict=True)
        joined = _Map(add("Concat", *tensors, axis=3), _step(1), _zero(0))
        gains = np.tile(steps, half)
        return self._integer_conv(joined, matrix, gains, -gains * np.tile(zeros, half), grid, {})

    def _convolution(self, conv: NodeProto, name: str) -> _Map:
        weight, bias = (self._graph.constants[each] for each in conv.input[1:])
        is_stem = is_plain_stem(self._graph, conv)
        source = _Map(INPUT_NAME, _step(1), _zero(0)) if is_stem else self._map_of(conv.input[0])
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
        largest = 127 if weight.shape[1] == 1 else 63
        # A dead channel's step must not be so fine that its bias overflows 32 bits.
        steps = _step(np.maximum(peaks(weight) / largest, np.abs(bias) / source.step / 2**30))
        levels, bias = round_weights(weight, bias, steps, largest, self._seen[conv.input[0]])
        if not is_stem:
            return self._integer_conv(
                source, levels, steps, bias, self._grid(name), attributes_of(conv)
            )

        rows, columns = self._seen[name].sides
        groups = self.draft.add("Reshape", INPUT_NAME, np.array([0, 2 * rows, -1, 4]))
        packed, attributes = pack_stem(levels)
        parameters = packed, np.tile(steps, 2), np.tile(bias, 2), self._grid(name), attributes
        pairs = self._integer_conv(source._replace(tensor=groups), *parameters)
        cells = self.draft.add("Reshape", pairs.tensor, np.array([0, rows, columns, len(weight)]))
        return pairs._replace(tensor=cells)

    def _integer_conv(
        self,
        source: _Map,
        levels: np.ndarray,
        steps: np.ndarray,
        bias: np.ndarray,
        grid: tuple[np.ndarray, np.ndarray],
        attributes: dict[str, Any],
    ) -> _Map:
        weights = levels, _step(steps), np.zeros(len(steps), np.int8)
        whole_bias = np.round(bias / (steps * source.step)).astype(np.int32)
        inputs = *source, *weights, *grid, whole_bias
        tensor = self.draft.add(
            "QLinearConv", *inputs, domain=_DOMAIN, channels_last=1, **attributes
        )
        return _Map(tensor, *grid)

    def _map_of(self, name: str) -> _Map:
        if name not in self._maps:
            grid = self._grid(name)
            floats = self.draft.add("Transpose", name, perm=[0, 2, 3, 1])
            self._maps[name] = _Map(self.draft.add("QuantizeLinear", floats, *grid), *grid)
        return self._maps[name]

    def _grid(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        step, zero = self._seen[name].best_grid(symmetric=False)
        return _step(step), _zero(zero)


def _step(value: np.ndarray | float) -> np.ndarray:
    return np.array(np.maximum(value, _SMALLEST_STEP), np.float32)


def _zero(value: int) -> np.ndarray:
    return np.array(value, np.uint8)
