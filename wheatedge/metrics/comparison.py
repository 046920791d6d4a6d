"""How two sets of models differ on the same images, and how much of that could be chance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Measures = Mapping[str, float | None]
Resampled = Sequence[Measures]
"""One model's scores on all images, and then with each group of images left out."""
_GROUPS, _PRIOR_IMAGES = 20, 2


@dataclass(frozen=True)
class Interval:
    mean: float
    margin: float | None
    """Half of the 95% interval. None where one seed or one image cannot show chance."""

    @classmethod
    def of(
        cls, over_seeds: Sequence[float], with_groups_left_out: Sequence[float] = ()
    ) -> "Interval":
        """Student's interval, with the two variances joined as Welch joins them."""
        seeds, groups = len(over_seeds), len(with_groups_left_out)
        parts = [(np.var(over_seeds, ddof=1) / seeds, seeds - 1)] if seeds > 1 else []
        if groups > 1:
            parts.append((np.var(with_groups_left_out) * (groups - 1), groups - 1))
        mean, variance = float(np.mean(over_seeds)), sum(part for part, _ in parts)
        if not variance:
            return cls(mean, 0.0 if parts else None)
        freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
        return cls(mean, float(_student_975(freedom) * variance**0.5))

    def is_clear(self) -> bool:
        """Whether it leaves out zero."""
        return self.margin is not None and abs(self.mean) > self.margin

    def as_difference(self) -> str:
        """With both ends, since any effect beyond them is ruled out."""
        if self.margin is None:
            return f"{self.mean:+.3f}"
        low, high = self.mean - self.margin, self.mean + self.margin
        return f"{self.mean:+.3f} ({low:+.3f} to {high:+.3f}){' *' * self.is_clear()}"


def jackknife(measure: Callable[[np.ndarray], Measures], images: int) -> list[Measures]:
    """`measure` of all images' indices but a group's, for each group. Every model has the same."""
    indices, groups = np.arange(images), min(images, _GROUPS)
    return [measure(indices[indices % groups != group]) for group in range(groups * (images > 1))]


def differences(
    runs: Sequence[Resampled], others: Sequence[Resampled], names: Sequence[str]
) -> dict[str, Interval]:
    """Each run less the other of the same seed, for the named scores that both have."""
    intervals = {}
    for name in names:
        own, other = (
            np.array([[each[name] for each in run] for run in side], float)
            for side in (runs, others)
        )
        whole, left_out = (own - other)[:, 0], (own - other)[:, 1:].mean(axis=0)
        if np.isfinite(whole).all():
            intervals[name] = Interval.of(whole.tolist(), left_out[np.isfinite(left_out)].tolist())
    return intervals


def error_of_sum(residuals: np.ndarray, usual: float) -> float:
    """The standard error of a sum over images, however few.

    A few residuals can be small by luck, so two of the `usual` size are added as a prior.
    """
    scatter = np.square(residuals).sum() + _PRIOR_IMAGES * usual**2
    return float(np.sqrt(len(residuals) * scatter / (len(residuals) - 1 + _PRIOR_IMAGES)))


def _student_975(freedom: float) -> float:
    """Student's 97.5% quantile, integrated here because the base install has no SciPy.

    With t = sqrt(freedom) tan(a), the density of a is in proportion to cos(a) ** (freedom - 1).
    """
    edges = np.linspace(0, np.pi / 2, 2001)
    mass = np.cumsum(np.cos(edges[1:] - edges[1] / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))
