"""An exponential moving average of the weights, whose memory grows with the run."""

import copy

import torch
from torch import Tensor, nn

from wheatedge.model.build import Network


class WeightAverage:
    def __init__(self, model: Network, share: float) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self._share = share
        self._averaged, self._latest = _floats(self.model), _floats(model)

    def update(self, steps: int) -> None:
        """A fixed decay would suit one length of run only, so it spans a share of `steps`."""
        torch._foreach_lerp_(self._averaged, self._latest, 1 / (1 + self._share * steps))

    def is_finite(self) -> bool:
        return bool(nn.utils.get_total_norm(self._averaged).isfinite())


def _floats(model: Network) -> list[Tensor]:
    return [values for values in model.state_dict().values() if values.is_floating_point()]
