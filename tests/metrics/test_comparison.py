import numpy as np
import pytest
from scipy import stats

from wheatedge.metrics.comparison import Interval, differences, jackknife


def resampled(values):
    left_out = jackknife(lambda chosen: {"x": values[chosen].mean()}, len(values))
    return [{"x": values.mean()}, *left_out]


def scipys(test):
    low, high = test.confidence_interval()
    return pytest.approx(((low + high) / 2, (high - low) / 2), rel=1e-4)


@pytest.mark.parametrize("size", [2, 3, 20])
def test_seeds_alone_or_images_alone_give_the_paired_t_interval(size):
    first, second = np.random.default_rng(size).normal(size=(2, size))
    over_seeds = Interval.of((first - second).tolist())
    over_images = differences([resampled(first)], [resampled(second)], ["x"])["x"]
    for interval in (over_seeds, over_images):
        assert (interval.mean, interval.margin) == scipys(stats.ttest_rel(first, second))


@pytest.mark.parametrize(("seeds", "images"), [(1, 0), (0, 1), (1, 4)])
def test_intervals_hold_the_true_effect_whichever_chance_is_larger(seeds, images):
    rng, margins, held = np.random.default_rng(0), [], 0
    for _ in range(200):
        shared = 100 * (rng.normal(size=(3, 1)) + rng.normal(size=40))
        other = shared + 5 + seeds * rng.normal(size=(3, 1)) + images * rng.normal(size=40)
        found = differences(list(map(resampled, other)), list(map(resampled, shared)), ["x"])["x"]
        held += abs(found.mean - 5) <= found.margin
        margins.append(found.margin)
    assert 180 <= held <= 198
    assert np.median(margins) < 3  # What both arms share has cancelled.


def test_one_image_gives_no_interval_and_an_undefined_score_no_difference():
    runs = [[{"x": 1.0, "y": None}]]
    assert differences(runs, runs, ["x", "y"]) == {"x": Interval(0, None)}
