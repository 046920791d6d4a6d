"""From a batch to WH-DETR's losses: plainly, or on a GPU by replaying recorded kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from wheatedge.model.decoder import NoisedQueries
from wheatedge.model.network import WHDETR, Outputs
from wheatedge.model.selection import P3_STRIDE, Predictions
from wheatedge.training.loop.cuda_graphs import record, rehearse
from wheatedge.training.losses.matching import assign, matching_costs
from wheatedge.training.losses.targets import Targets
from wheatedge.training.losses.total import losses, to_match
from wheatedge.training.settings.fields import Settings

_FEWEST_SLOTS = 128
Teachers = Sequence[Callable[[Tensor], Predictions]]


def step_losses(
    model: Callable[..., Outputs],
    images: Tensor,
    targets: Targets,
    queries: int,
    settings: Settings,
    noised: NoisedQueries | None = None,
    teachers: Teachers = (),
) -> Tensor:
    """The fields of `Losses`, stacked."""
    taught = [teacher(images) for teacher in teachers]
    outputs = model(images, queries, noised)
    assigned = assign(_costs(outputs, targets, settings), targets.counts)
    return _losses(outputs, images, targets, assigned, settings, taught)


def _costs(outputs: Outputs, targets: Targets, settings: Settings) -> Tensor:
    with torch.autocast(targets.labels.device.type, enabled=False):
        return matching_costs(to_match(outputs), targets, settings.size)


def _losses(
    outputs: Outputs,
    images: Tensor,
    targets: Targets,
    assigned: Tensor,
    settings: Settings,
    taught: Sequence[Predictions],
) -> Tensor:
    grid = images.shape[2] // P3_STRIDE, images.shape[3] // P3_STRIDE
    with torch.autocast(images.device.type, enabled=False):
        return torch.stack(losses(outputs, targets, assigned, grid, settings, taught))


class ReplayedSteps:
    """`step_losses` and their gradients from CUDA graphs.

    A small network is thousands of tiny kernels, and Python launches them far more slowly than a
    GPU runs them.
    """

    def __init__(self, model: WHDETR, settings: Settings, teachers: Teachers = ()) -> None:
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        # One for each shape, such as an epoch's short last batch. They take turns, so they share
        # their memory; none is dropped, since that would free cuBLAS's workspace for them all.
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        self._record = partial(
            _Recording, model, settings, teachers, torch.cuda.graph_pool_handle()
        )

    def __call__(
        self, images: Tensor, targets: Targets, queries: Callable[[int], int]
    ) -> tuple[Tensor, Tensor]:
        """The total loss, which can be differentiated, and its parts.

        `queries` gives their number from the most boxes that an image may hold.
        """
        boxes = targets.valid.shape[1]
        slots = max(_FEWEST_SLOTS, 1 << (boxes - 1).bit_length())
        if (shape := (*images.shape, slots)) not in self._recordings:
            inputs = images.clone(), targets.widened(slots - boxes), queries(slots)
            self._recordings[shape] = self._record(*inputs)
        parts, gradients = self._recordings[shape].replay(images, targets)
        # Gradients reach the weights through autograd, so DDP averages them as it does any others.
        return _WithGradients.apply(parts.sum(), gradients, *self._weights), parts


class _Recording:
    """Separate graphs, since the assignment between them is solved on the host."""

    def __init__(
        self,
        model: WHDETR,
        settings: Settings,
        teachers: Teachers,
        pool: Any,
        images: Tensor,
        targets: Targets,
        queries: int,
    ) -> None:
        self._images, self._targets = images, targets
        # Autograd ties a weight to the stream of its first use, so the graphs get aliases.
        weights = {
            name: weight.detach().requires_grad_()
            for name, weight in model.named_parameters()
            if weight.requires_grad
        }

        def forward() -> tuple[Outputs, Tensor]:
            outputs = torch.func.functional_call(model, weights, (images, queries))
            return outputs, _costs(outputs, targets, settings)

        def backward(
            outputs: Outputs, taught: list[Predictions]
        ) -> tuple[Tensor, tuple[Tensor, ...]]:
            parts = _losses(outputs, images, targets, self._assigned, settings, taught)
            with torch.autocast("cuda", enabled=False):
                return parts.detach(), torch.autograd.grad(parts.sum(), list(weights.values()))

        # Casts that autocast had cached would be missing from the graphs.
        with torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False):
            with rehearse():
                outputs, costs = forward()
                self._assigned = assign(costs, targets.counts)
                backward(outputs, [teacher(images) for teacher in teachers])
            self._forward, (outputs, self._costs) = record(forward, pool)
            self._teaching = [record(partial(teacher, images), pool) for teacher in teachers]
            self._backward, (self._parts, self._gradients) = record(
                partial(backward, outputs, [taught for _, taught in self._teaching]), pool
            )

    def replay(self, images: Tensor, targets: Targets) -> tuple[Tensor, tuple[Tensor, ...]]:
        most = targets.valid.shape[1]
        self._images.copy_(images)
        self._targets.valid.zero_()
        for slots, values in zip(self._targets[:3], targets[:3], strict=True):
            slots[:, :most] = values
        self._forward.replay()
        costs = self._costs[:, :, :most].cpu()
        for graph, _ in self._teaching:
            graph.replay()  # These keep the GPU busy while the host assigns.
        self._assigned.copy_(assign(costs, targets.counts))
        self._backward.replay()
        return self._parts.clone(), self._gradients


class _WithGradients(torch.autograd.Function):
    """A loss whose gradients are already known."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: tuple[Tensor, ...], *_: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        # The products are also copies, which the next replay cannot overwrite.
        return None, None, *torch._foreach_mul(context.gradients, scale)
