"""The rows of `plots.csv` and `means.csv`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wheatedge.data.folders import fold
from wheatedge.inference.trust import kind_of
from wheatedge.tables import Row


class Subsample(NamedTuple):
    """A photo or a video of a plot, or a piece of a mosaic."""

    count: int | None  # type: ignore[assignment]
    area_m2: float | None
    checks: Sequence[str] = ()
    """Why its count is in doubt, or why it has none. Details in brackets are left out."""


def plot_row(
    plot: str,
    facts: dict[str, str],
    samples: Sequence[Subsample],
    checks: list[str],
    is_mosaic: bool,
) -> Row:
    """A mosaic's pieces cover the whole plot, so they have no sampling error to report."""
    counted = [sample for sample in samples if sample.count is not None]
    heads = np.array([sample.count for sample in counted], float)
    areas = np.array([sample.area_m2 for sample in counted], float)
    area = float(areas.sum())
    if not (has_area := area > 0) and np.isfinite(areas).any():
        checks = [*checks, f"no known area ({np.isnan(areas).sum()} of {len(samples)} photos)"]
    checks = checks + tally_checks(samples, "pieces" if is_mosaic else "photos")
    return {
        "plot": plot,
        **{name: cell or None for name, cell in facts.items()},
        "photos": min(len(counted), 1) if is_mosaic else len(counted),
        "count": int(heads.sum()) if counted else None,
        "area_m2": float(f"{area:.6g}") if has_area else None,
        "heads_per_m2": round(float(heads.sum()) / area, 2) if has_area else None,
        "heads_per_m2_se": _standard_error(heads, areas) if has_area and not is_mosaic else None,
        "check": "; ".join(checks) or None,
    }


def tally_checks(samples: Sequence[Subsample], noun: str) -> list[str]:
    kinds = Counter(kind_of(check) for sample in samples for check in sample.checks)
    if len(samples) == 1:
        return list(kinds)
    return [f"{kind} ({number} of {len(samples)} {noun})" for kind, number in kinds.items()]


def plot_values(rows: Sequence[Row]) -> tuple[str, list[float | None]]:
    """What plots are compared by, and each one's value: density, if any plot has one."""
    if any(row["heads_per_m2"] is not None for row in rows):
        return "heads_per_m2", [row["heads_per_m2"] for row in rows]
    return "heads_per_photo", [
        row["count"] / row["photos"] if row["photos"] else None for row in rows
    ]


def mean_rows(rows: Sequence[Row], by: Sequence[str]) -> list[Row]:
    """Each plot weighs the same. Cells that differ only in case or spaces are one group."""
    name, values = plot_values(rows)
    # A book's n, for nitrogen, must not be lost to our number of plots.
    headings = {c: f"{c}_book" if c in ("n", name, f"{name}_se") else c for c in by}
    first: dict[tuple[str, ...], Row] = {}
    groups: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for row, value in zip(rows, values, strict=True):
        key = tuple(" ".join(fold(row[column] or "").split()) for column in by)
        first.setdefault(key, {headings[column]: row[column] for column in by})
        groups[key] += [] if value is None else [value]
    return [
        {
            **first[key],
            "n": len(group),
            name: round(sum(group) / len(group), 2) if group else None,
            f"{name}_se": _standard_error(np.array(group), np.ones(len(group))),
        }
        for key, group in groups.items()
    ]


def _standard_error(totals: np.ndarray, sizes: np.ndarray) -> float | None:
    """The standard error of sum(totals) / sum(sizes). With equal sizes, it is that of a mean."""
    if len(totals) < 2:
        return None
    residuals = totals - sizes * totals.sum() / sizes.sum()
    return round(float(residuals.std(ddof=1) / math.sqrt(len(totals)) / sizes.mean()), 2)
