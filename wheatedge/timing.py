"""Timing several calls fairly on a machine whose speed drifts."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping

_FEWEST_ROUNDS = 5


def median_ms(calls: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Rounds of one call each, so that a slow spell falls on all alike. The first is a warm-up."""
    rounds: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) <= _FEWEST_ROUNDS or time.perf_counter() < end:
        rounds.append([1000 * timeit.timeit(call, number=1) for call in calls.values()])
    return dict(zip(calls, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
