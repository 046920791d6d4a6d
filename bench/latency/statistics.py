"""From many timings and readings to the few figures that are reported."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wheatedge.system.tegrastats import Reading

Readings = Sequence[tuple[float, Reading]]
_MOST_POINTS = 120


def percentiles(milliseconds: np.ndarray) -> dict[str, float]:
    figures = {f"p{p}_ms": float(np.percentile(milliseconds, p)) for p in (50, 90, 95, 99)}
    return figures | {"mean_ms": float(milliseconds.mean()), "runs": len(milliseconds)}


def slowdown(milliseconds: np.ndarray) -> float:
    """The median of the last tenth of the runs over that of the first: above 1 is throttling."""
    first, *_, last = np.array_split(milliseconds, 10)
    return float(np.median(last) / np.median(first))


def power(readings: Readings, images_per_second: float) -> dict[str, Any] | None:
    """The whole module's draw, idle power included, while the network ran without a pause."""
    if not readings:
        return None
    watts = _mean(reading.watts for _, reading in readings)
    degrees = [reading.celsius for _, reading in readings if reading.celsius is not None]
    return {
        "watts": watts,
        "joules_per_image": None if watts is None else watts / images_per_second,
        "rails": readings[0][1].rails,
        "peak_celsius": max(degrees, default=None),
        "peak_ram_mb": max(reading.ram_mb for _, reading in readings),
        "gpu_percent": _mean(reading.gpu_percent for _, reading in readings),
        "readings": len(readings),
    }


def timeline(
    ends: np.ndarray, milliseconds: np.ndarray, readings: Readings
) -> list[dict[str, Any]]:
    """The run in at most 120 stretches. `ends` and the readings' times count from its start."""
    points, begun = [], 0.0
    for stretch in np.array_split(np.arange(len(ends)), min(_MOST_POINTS, len(ends))):
        ended = float(ends[stretch[-1]])
        during = [reading for at, reading in readings if begun < at <= ended]
        point = {"seconds": ended, "p50_ms": float(np.median(milliseconds[stretch]))}
        for name in ("watts", "celsius", "gpu_mhz"):
            if (value := _mean(getattr(reading, name) for reading in during)) is not None:
                point[name] = value
        points.append(point)
        begun = ended
    return points


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
