"""Query selection: which cells of the pyramid become the decoder's queries."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheatedge.model.architecture import Architecture
from wheatedge.model.blocks import ConvNorm, GSConv, as_tokens, residual_mlp, zeroed_linear
from wheatedge.model.boxes import refine

P3_STRIDE = 8
_ANCHOR_STRIDES = 4
_PRIOR_LOGIT = -math.log(99)


class Predictions(NamedTuple):
    logits: Tensor  # (batch, n, classes)
    boxes_cxcywh: Tensor  # (batch, n, 4)

    def part(self, chosen: slice) -> Predictions:
        return Predictions(self.logits[:, chosen], self.boxes_cxcywh[:, chosen])


class Selection(NamedTuple):
    embeddings: Tensor  # (batch, queries, width)
    predictions: Predictions
    dense: Predictions | None
    """A prediction at every cell of P3, where the selector makes one for training."""


def cell_anchors(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """(cells, 4): a square cxcywh box about each cell's centre, row by row."""
    cells = torch.cartesian_prod(*(torch.arange(n, device=device) for n in (rows, columns)))
    centres = (cells.flip(1) + 0.5) * stride
    return torch.cat([centres, torch.full_like(centres, _ANCHOR_STRIDES * stride)], 1)


def _best(ranking: Tensor, count: int) -> Tensor:
    return ranking.topk(min(count, ranking.shape[1])).indices


def _rows(tokens: Tensor, indices: Tensor) -> Tensor:
    return tokens.gather(1, indices[..., None].expand(-1, -1, tokens.shape[-1]))


def _score_head(width: int, classes: int) -> nn.Linear:
    head = nn.Linear(width, classes)
    nn.init.constant_(head.bias, _PRIOR_LOGIT)
    return head


class PeakSelector(nn.Module):
    """A dense head on P3, whose 3x3 local maxima become the queries."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        width, self._shoulder_penalty = architecture.width, architecture.shoulder_penalty
        self.tower = nn.Sequential(
            ConvNorm(width, width, 3, groups=width, activate=False),
            (GSConv if architecture.has_gsconv("head") else ConvNorm)(width, width, 1),
        )
        self.score = _score_head(width, classes)
        self.box = zeroed_linear(width, 4)
        self.embed = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))

    def at_every_cell(self, tokens: Tensor, p3: Tensor) -> Predictions:
        anchors = cell_anchors(p3.shape[2], p3.shape[3], P3_STRIDE, p3.device)
        return Predictions(self.score(tokens).float(), refine(anchors, self.box(tokens)))

    def forward(self, pyramid: list[Tensor], queries: int) -> Selection:
        rows, columns = pyramid[0].shape[-2:]
        tokens = as_tokens(self.tower(pyramid[0]))
        logits = self.score(tokens).float()
        heat = logits.detach().amax(-1).reshape(-1, 1, rows, columns)
        is_shoulder = heat < functional.max_pool2d(heat, 3, 1, 1)
        chosen = _best((heat - self._shoulder_penalty * is_shoulder).flatten(1), queries)

        anchors = cell_anchors(rows, columns, P3_STRIDE, heat.device)
        features = _rows(tokens, chosen)
        return Selection(
            self.embed(features),
            Predictions(_rows(logits, chosen), refine(anchors[chosen], self.box(features))),
            self.at_every_cell(tokens, pyramid[0]) if self.training else None,
        )


class TokenSelector(nn.Module):
    """RT-DETR's selection: the best-scored cells of all levels."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.score = _score_head(width, classes)
        self.box = residual_mlp(width, width, 4)

    def embedded(self, pyramid: list[Tensor]) -> Tensor:
        return self.embed(torch.cat([as_tokens(level) for level in pyramid], 1))

    def forward(self, pyramid: list[Tensor], queries: int) -> Selection:
        tokens = self.embedded(pyramid)
        logits = self.score(tokens).float()
        chosen = _best(logits.amax(-1), queries)
        anchors = torch.cat(
            [
                cell_anchors(level.shape[2], level.shape[3], P3_STRIDE << index, level.device)
                for index, level in enumerate(pyramid)
            ]
        )
        embeddings = _rows(tokens, chosen)
        predictions = Predictions(
            _rows(logits, chosen), refine(anchors[chosen], self.box(embeddings))
        )
        return Selection(embeddings.detach(), predictions, None)
