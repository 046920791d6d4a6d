"""From a batch to WH-DETR's losses: plainly, or on a GPU by replaying recorded kernels."""

from collections.abc import Callable, Sequence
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

_SLOT_MULTIPLE = 64


def step_losses(
    model: Callable[..., Outputs],
    images: Tensor,
    targets: Targets,
    queries: int,
    settings: Settings,
    noised: NoisedQueries | None = None,
    taught: Sequence[Predictions] = (),
) -> Tensor:
    """The fields of `Losses`, stacked. `taught` is what each teacher sees in the images."""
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
    taught: Sequence[Predictions] = (),
) -> Tensor:
    grid = images.shape[2] // P3_STRIDE, images.shape[3] // P3_STRIDE
    with torch.autocast(images.device.type, enabled=False):
        return torch.stack(losses(outputs, targets, assigned, grid, settings, taught))


class ReplayedSteps:
    """`step_losses` and their gradients from CUDA graphs.

    A small network is thousands of tiny kernels, and Python launches them far more slowly than a
    GPU runs them.
    """

    def __init__(self, model: WHDETR, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        # One for each shape, such as an epoch's short last batch. They take turns, so they share
        # their memory; none is dropped, since that would free cuBLAS's workspace for them all.
        self._recordings: list[_Recording] = []
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, images: Tensor, targets: Targets, queries: int) -> tuple[Tensor, Tensor]:
        """The total loss, which can be differentiated, and its parts."""
        recording = next((each for each in self._recordings if each.fits(images, targets)), None)
        if recording is None:
            recording = _Recording(
                self._model, images, targets, queries, self._settings, self._pool
            )
            self._recordings.append(recording)
        parts, gradients = recording.replay(images, targets)
        return _WithGradients.apply(parts.sum(), gradients, *self._weights), parts


class _Recording:
    """Two graphs, since the assignment between them is solved on the host."""

    def __init__(
        self,
        model: WHDETR,
        images: Tensor,
        targets: Targets,
        queries: int,
        settings: Settings,
        pool: Any,
    ) -> None:
        spare = _SLOT_MULTIPLE - targets.valid.shape[1] % _SLOT_MULTIPLE
        self._images = images = images.clone()
        self._targets = targets = targets.widened(spare)
        # Autograd ties a weight to the stream of its first use, so the graphs get aliases.
        weights = {
            name: weight.detach().requires_grad_()
            for name, weight in model.named_parameters()
            if weight.requires_grad
        }

        def forward() -> tuple[Outputs, Tensor]:
            # Casts that autocast had cached would be missing from the graph.
            with torch.autocast(
                "cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False
            ):
                outputs = torch.func.functional_call(model, weights, (images, queries))
            return outputs, _costs(outputs, targets, settings)

        def backward(outputs: Outputs) -> tuple[Tensor, tuple[Tensor, ...]]:
            parts = _losses(outputs, images, targets, self._assigned, settings)
            with torch.autocast("cuda", enabled=False):
                return parts.detach(), torch.autograd.grad(parts.sum(), list(weights.values()))

        with rehearse():
            outputs, costs = forward()
            self._assigned = assign(costs, targets.counts)
            backward(outputs)
        self._forward, (outputs, self._costs) = record(forward, pool)
        self._backward, (self._parts, self._gradients) = record(lambda: backward(outputs), pool)

    def fits(self, images: Tensor, targets: Targets) -> bool:
        has_room = targets.valid.shape[1] <= self._targets.valid.shape[1]
        return has_room and images.shape == self._images.shape

    def replay(self, images: Tensor, targets: Targets) -> tuple[Tensor, tuple[Tensor, ...]]:
        most = targets.valid.shape[1]
        self._images.copy_(images)
        self._targets.valid.zero_()
        for slots, values in zip(self._targets[:3], targets[:3], strict=True):
            slots[:, :most] = values
        self._forward.replay()
        self._assigned.copy_(assign(self._costs[:, :, :most], targets.counts))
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
