"""Depthwise convolution with a backward pass that keeps to oneDNN's fast kernels.

In bfloat16 on a CPU, oneDNN has none for the weights of a kernel over three columns wide, nor for
the input of a strided one. Its fallbacks would take two fifths of a MobileNet's training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional, grad

_STRIP = 3


class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, stride: int = 1) -> None:
        super().__init__(
            channels, channels, kernel, stride, kernel // 2, groups=channels, bias=False
        )

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu and features.dtype == torch.bfloat16):
            return super().forward(features)
        return _Depthwise.apply(features, self.weight.to(features.dtype), self.stride[0])


def adopt_depthwise(network: nn.Module) -> None:
    """Put a `DepthwiseConv`, with the same weights, in the place of each one like it."""
    for name, conv in list(network.named_modules()):
        if type(conv) is not nn.Conv2d or not 1 < conv.groups == conv.out_channels:
            continue
        with torch.device("meta"):
            twin = DepthwiseConv(conv.groups, conv.kernel_size[0], conv.stride[0])
        if twin.extra_repr() == conv.extra_repr():
            twin.weight = conv.weight
            network.set_submodule(name, twin)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return functional.conv2d(
            features, weight, None, stride, weight.shape[-1] // 2, groups=len(weight)
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, weight), stride = context.saved_tensors, context.stride
        channels, _, kernel, _ = weight.shape
        margin, gradient = kernel // 2, gradient.to(features.dtype)
        dtype = torch.float32 if stride > 1 else features.dtype
        for_features = grad.conv2d_input(
            features.shape, weight.to(dtype), gradient.to(dtype), stride, margin, groups=channels
        )
        # The kernel's columns, a strip at a time: each strip is a narrow kernel on shifted input.
        strips = []
        for left in range(0, kernel, _STRIP):
            width = min(_STRIP, kernel - left)
            shifted = functional.pad(features, (margin - left, margin + left + width - kernel))
            shape = channels, 1, kernel, width
            strips.append(
                grad.conv2d_weight(shifted, shape, gradient, stride, (margin, 0), groups=channels)
            )
        return for_features, torch.cat(strips, -1), None
