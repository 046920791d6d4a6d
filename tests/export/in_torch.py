"""An ONNX graph run node by node on torch's kernels, in the types that the graph states.

ONNX Runtime on a CPU keeps most FP16 tensors in FP32, so it cannot show what rounding does.
"""

from functools import reduce

import onnx
import torch
from torch.nn import functional

from wheatedge.export.graph import attributes_of
from wheatedge.export.runtime.base import INPUT_NAME, RawOutputs

_TYPES = {1: torch.float32, 6: torch.int32, 7: torch.int64, 9: torch.bool, 10: torch.float16}


def _summed_in_fp32(function):
    """As a GPU's half-precision kernels sum. A CPU's own do too, but very slowly."""

    def call(*tensors, **options):
        if tensors[0].is_cuda:
            return function(*tensors, **options)
        return function(*(each.float() for each in tensors), **options).to(tensors[0].dtype)

    return call


def _conv(x, *parameters, strides=1, pads=(0, 0), dilations=1, group=1, **_):
    options = {"stride": strides, "padding": pads[:2], "dilation": dilations, "groups": group}
    return _summed_in_fp32(functional.conv2d)(x, *parameters, **options)


def _slice(x, starts, ends, axes=None, steps=None):
    for at, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
        cut = slice(int(starts[at]), int(ends[at]), 1 if steps is None else int(steps[at]))
        x = x.index_select(axis, torch.arange(*cut.indices(x.shape[axis]), device=x.device))
    return x


def _resize(x, roi, scales, sizes=None, **_):
    if sizes is None:
        return functional.interpolate(x, scale_factor=scales[-2:].tolist())
    return functional.interpolate(x, sizes[-2:].tolist())


def _reduction(function):
    return lambda x, axes, keepdims=1, **_: function(x, axes.tolist(), bool(keepdims))


def _along(values, x, axis):
    return values.reshape(-1, *[1] * (x.ndim - axis - 1)) if values.ndim else values


_OPERATORS = {
    "ArgMax": lambda x, axis, keepdims, **_: x.argmax(axis, bool(keepdims)),
    "Cast": lambda x, to, **_: x.to(_TYPES[to]),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "DequantizeLinear": lambda x, step, zero, axis=1: x.to(step.dtype) * _along(step, x, axis),
    "Div": lambda x, y: torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Gather": lambda x, index, axis=0: x[(slice(None),) * (axis % x.ndim) + (index,)],
    "GatherElements": lambda x, index, axis=0: x.gather(axis, index),
    "GatherND": lambda x, index, batch_dims=0: x[index.unbind(-1)],
    "GridSample": lambda x, grid, mode, **_: functional.grid_sample(
        x, grid, mode.decode(), align_corners=False
    ),
    "LayerNormalization": lambda x, weight, bias, epsilon=1e-5, **_: functional.layer_norm(
        x, weight.shape, weight, bias, epsilon
    ),
    "MatMul": _summed_in_fp32(torch.matmul),
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "MaxPool": lambda x, kernel_shape, strides, pads, ceil_mode=0, **_: functional.max_pool2d(
        x, kernel_shape, strides, pads[:2], ceil_mode=bool(ceil_mode)
    ),
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "QuantizeLinear": lambda x, step, zero: (x.float() / step).round().clamp(-128, 127),
    "Range": lambda *ends: torch.arange(*map(int, ends), device=ends[0].device),
    "ReduceMax": _reduction(torch.amax),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": lambda x, shape, **_: x.reshape(
        [side or x.shape[at] for at, side in enumerate(shape.tolist())]
    ),
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, sizes=None, axis=0, num_outputs=None: (
        x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis)
    ),
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "TopK": lambda x, k, axis=-1, **_: tuple(x.topk(int(k), axis)),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: reduce(torch.unsqueeze, axes.tolist(), x),
}


class InTorch:
    """A `Runtime`, as far as the probe needs one."""

    def __init__(self, proto, info, device="cpu"):
        self.info, self.device, self._nodes = info, device, list(proto.graph.node)
        self._constants = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor), device=device)
            for tensor in proto.graph.initializer
        }

    def run(self, images):
        values = self._constants | {"": None, INPUT_NAME: torch.tensor(images, device=self.device)}
        for node in self._nodes:
            operator = _OPERATORS.get(node.op_type) or getattr(torch, node.op_type.lower())
            made = operator(*(values[name] for name in node.input), **attributes_of(node))
            values.update(zip(node.output, made if type(made) is tuple else [made], strict=True))
        return RawOutputs(*(values[name].cpu().numpy() for name in RawOutputs._fields))
