"""The small layers that the rest of the network is made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ConvNorm(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        activate: bool = True,
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if activate else nn.Identity(),
        )


class GSConv(nn.Module):
    """A convolution to half width, a depthwise one of that, and the two interleaved."""

    shuffles = True
    """Off where the layers around it have taken the shuffle over."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, *, stride: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.dense = ConvNorm(inputs, half, kernel, stride=stride)
        self.depthwise = ConvNorm(half, half, 5, groups=half)

    def forward(self, features: Tensor) -> Tensor:
        dense = self.dense(features)
        if not self.shuffles:
            return torch.cat([dense, self.depthwise(dense)], 1)
        halves = dense, self.depthwise(dense)
        if self.training:  # The same values, with gradients that stay channels-last.
            return torch.stack([h.movedim(1, -1) for h in halves], -1).flatten(3).movedim(-1, 1)
        shuffled = torch.stack(halves, 2).flatten(1, 2)
        return shuffled.contiguous(memory_format=torch.channels_last)


def zeroed_linear(inputs: int, outputs: int) -> nn.Linear:
    """The end of a residual branch: it starts as no change, so training needs little warm-up."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def residual_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), zeroed_linear(hidden, outputs))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mlp = residual_mlp(width, hidden, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.mlp(tokens))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key = nn.Linear(width, 2 * width)
        self.value = nn.Linear(width, width)
        self.output = zeroed_linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor, allowed: Tensor | None = None) -> Tensor:
        """`tokens` and `positions` are (batch, n, width); `allowed` is a boolean (n, n)."""
        parts = (*self.query_key(tokens + positions).chunk(2, -1), self.value(tokens))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        # On a CPU, attention is slower in bfloat16 than in float32.
        with torch.autocast("cpu", enabled=False):
            if query.is_cpu:
                query, key, value = query.float(), key.float(), value.float()
            attended = functional.scaled_dot_product_attention(query, key, value, allowed)
        return self.norm(tokens + self.output(attended.transpose(1, 2).flatten(2)))


def as_tokens(features: Tensor) -> Tensor:
    """(batch, channels, height, width) to (batch, cells, channels), row by row."""
    return features.flatten(2).transpose(1, 2)
