"""The deformable decoder: each layer refines every query's box and score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheatedge.model.architecture import Architecture
from wheatedge.model.blocks import FeedForward, SelfAttention, residual_mlp, zeroed_linear
from wheatedge.model.boxes import refine
from wheatedge.model.rivalry import Rivalry, rival_overlaps
from wheatedge.model.sampling import DeformableAttention
from wheatedge.model.selection import P3_STRIDE, Predictions, Selection

_TYPICAL_SIDE = 32.0


class NoisedQueries(NamedTuple):
    """Disturbed copies of the true boxes, decoded beside the real queries in training."""

    labels: Tensor  # (batch, groups * group_size)
    boxes_cxcywh: Tensor  # (batch, groups * group_size, 4)
    group_size: int


class DecoderLayer(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        width = architecture.width
        self.rivalry = Rivalry(width) if architecture.rivalry else None
        self.self_attention = (
            SelfAttention(width, architecture.heads) if architecture.self_attention else None
        )
        self.sampling = DeformableAttention(architecture)
        self.norm = nn.LayerNorm(width)
        self.feedforward = FeedForward(width, architecture.feedforward_width)
        self.score = zeroed_linear(width, classes)
        self.box = residual_mlp(width, width, 4)

    def forward(
        self,
        queries: Tensor,
        positions: Tensor,
        predictions: Predictions,
        pyramid: list[Tensor],
        real: int,
        allowed: Tensor | None,
    ) -> tuple[Tensor, Predictions]:
        """The first `real` queries are the selected ones; any after them are noised."""
        logits, boxes = predictions
        if self.rivalry is not None:
            overlaps = rival_overlaps(predictions.part(slice(real)))
            if real < queries.shape[1]:
                overlaps = functional.pad(overlaps, (0, 0, 0, queries.shape[1] - real))
            embedded, penalty = self.rivalry(overlaps)
            queries, logits = queries + embedded, logits - penalty
        if self.self_attention is not None:
            queries = self.self_attention(queries, positions, allowed)
        sampled = self.sampling(queries + positions, _normalised(boxes, pyramid), pyramid)
        queries = self.feedforward(self.norm(queries + sampled))
        # Refinements are small beside a box; the factor keeps an optimiser's step small too.
        boxes = refine(boxes, 0.25 * self.box(queries))
        return queries, Predictions(logits + self.score(queries).float(), boxes)


class Decoder(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        width = architecture.width
        self.position = residual_mlp(4, width, width)
        self.noised_labels = nn.Embedding(classes, width)
        self.layers = nn.ModuleList(
            DecoderLayer(architecture, classes) for _ in range(architecture.decoder_layers)
        )

    def forward(
        self, selection: Selection, pyramid: list[Tensor], noised: NoisedQueries | None
    ) -> list[Predictions]:
        """Each layer's predictions: the selected queries' first, then the noised ones'."""
        queries, (logits, boxes) = selection.embeddings, selection.predictions
        real, allowed = queries.shape[1], None
        if noised is not None:
            queries = torch.cat([queries, self.noised_labels(noised.labels)], 1)
            logits = functional.pad(logits, (0, 0, 0, noised.labels.shape[1]))
            boxes = torch.cat([boxes, noised.boxes_cxcywh], 1)
            allowed = _attention_allowed(real, noised)

        outputs = []
        for layer in self.layers:
            logits, boxes = logits.detach(), boxes.detach()
            # Sides stay in pixels, so that what is learnt on crops also holds for whole images.
            place = [_normalised(boxes, pyramid)[..., :2], (boxes[..., 2:] / _TYPICAL_SIDE).log()]
            positions = self.position(torch.cat(place, -1))
            queries, predictions = layer(
                queries, positions, Predictions(logits, boxes), pyramid, real, allowed
            )
            outputs.append(predictions)
            logits, boxes = predictions
        return outputs


def _normalised(boxes: Tensor, pyramid: list[Tensor]) -> Tensor:
    rows, columns = pyramid[0].shape[-2:]
    # Made on the device: a CUDA graph cannot hold a copy from the host.
    is_vertical = torch.arange(4, device=boxes.device) % 2
    return boxes / (P3_STRIDE * (columns + (rows - columns) * is_vertical)).float()


def _attention_allowed(real: int, noised: NoisedQueries) -> Tensor:
    """Everything may read the real queries; only its own group may read a noised one."""
    index = torch.arange(noised.labels.shape[1], device=noised.labels.device)
    group = functional.pad(1 + index // noised.group_size, (real, 0))
    return (group[None] == 0) | (group[None] == group[:, None])
