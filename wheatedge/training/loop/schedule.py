"""How far a run has come, by steps or by the clock, and the learning rate that goes with it."""

import math
import time
from dataclasses import dataclass, field

from wheatedge.training.settings.fields import Settings

_WARM_UP_SHARE, _MAX_WARM_UP_STEPS = 0.03, 500
_DECAY_SHARE = 0.7
_PLATEAU_PATIENCE, _PLATEAU_FACTOR = 5, 0.1
_MAX_RESERVED_SHARE = 0.3


@dataclass
class RunState:
    """What a checkpoint keeps of a run, beside the weights and the optimiser."""

    epochs: int = 0
    batches: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    best_fitness: float = -1.0
    stale_validations: int = 0
    plateaus: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    start: dict[str, float] = field(default_factory=dict)
    """The scores of a model that is fine-tuned on classes that it knows."""
    start_merits: list[float] = field(default_factory=list)
    kept: dict[str, float] = field(default_factory=dict)
    """The scores of the saved model, unless that is the start."""

    def record_validation(self, fitness: float) -> bool:
        """Whether this is the best model so far."""
        if fitness > self.best_fitness:
            self.best_fitness, self.stale_validations = fitness, 0
            return True
        self.stale_validations += 1
        self.plateaus += self.stale_validations % (_PLATEAU_PATIENCE + 1) == 0
        return False


class Clock:
    """Seconds since the run began, earlier parts of a resumed one included."""

    def __init__(self) -> None:
        self._zero = time.monotonic()

    def add(self, seconds: float) -> None:
        self._zero -= seconds

    def __call__(self) -> float:
        return time.monotonic() - self._zero


def advance_by_clock(
    progress: float, passed: float, now: float, minutes: float, reserve: float
) -> float:
    """Progress after `passed` more seconds, paced to reach 1 `reserve` seconds before the end."""
    budget = 60 * minutes
    left = budget - min(reserve, _MAX_RESERVED_SHARE * budget) - now
    return 1.0 if left <= 0 else progress + (1 - progress) * passed / (passed + left)


def rate_factor(settings: Settings, state: RunState) -> float:
    """The share of the peak learning rate for the next step."""
    if settings.schedule == "plateau":
        return _PLATEAU_FACTOR**state.plateaus
    steps = 1 + state.batches / settings.accumulate
    warm_up = min(1.0, max(state.progress / _WARM_UP_SHARE, steps / _MAX_WARM_UP_STEPS))
    if settings.schedule == "cosine":
        return warm_up * 0.5 * (1 + math.cos(math.pi * state.progress))
    return warm_up * min(1.0, (1 - state.progress) / _DECAY_SHARE)
