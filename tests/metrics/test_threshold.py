import numpy as np
import pytest

from tests.metrics.cases import found, grid, noisy_model, truth
from wheatedge.metrics.tally import Tally
from wheatedge.metrics.threshold import choose_threshold, unbiased_threshold


@pytest.mark.parametrize(("stray", "head"), [(0.1, 0.9), (0.01, 0.04), (0.9, 0.99), (0.48, 0.52)])
def test_a_gap_between_strays_and_heads_is_found(stray, head):
    detections = found(grid(200), [head] * 20 + [stray] * 180)
    assert stray < choose_threshold([detections], [truth(grid(20))]) <= head


def test_the_middle_of_a_wide_gap_is_taken():
    detections = found(grid(40), [0.9] * 20 + [0.1] * 20)
    assert choose_threshold([detections], [truth(grid(20))]) == pytest.approx(0.5, abs=0.05)


def test_nothing_to_go_by_gives_a_half():
    assert choose_threshold([found()], [truth()]) == 0.5
    assert choose_threshold([found()], [truth(grid(3))]) == 0.5


def with_heads(detections, samples):
    pairs = [(d, s) for d, s in zip(detections, samples, strict=True) if len(d) and len(s.labels)]
    return [list(side) for side in zip(*pairs, strict=True)]


def test_a_few_images_give_a_threshold_that_serves_many():
    chosen = [choose_threshold(*with_heads(*noisy_model(seed))) for seed in range(10)]
    others = np.arange(0.1, 0.9, 0.01)
    tally = Tally.of(*with_heads(*noisy_model(99, images=150)), np.array([*chosen, *others]))
    ada, error = tally.ada(), np.abs(tally.counted - tally.truths).mean(axis=0)
    assert ada[:10].mean() > ada.max() - 0.02
    assert error[:10].mean() < 1.3 * error.min()


def test_one_empty_image_in_its_own_domain_hardly_moves_the_threshold():
    detections, samples = with_heads(*noisy_model(0, images=40))
    moved = choose_threshold([*detections, found(grid(1), 0.6)], [*samples, truth(domain="bare")])
    assert moved == pytest.approx(choose_threshold(detections, samples), abs=0.02)


def site(seed, log_odds, photos=60):
    """Each photo has a shift of its own. At `log_odds` 0, a threshold of 0.5 has no bias."""
    rng = np.random.default_rng(seed)
    heads = rng.integers(20, 70, photos)
    shifted = (
        np.repeat([1.5, -1.5], n) + rng.normal(rng.normal(log_odds, 0.2), 1, 2 * n) for n in heads
    )
    return [found(grid(len(each)), 1 / (1 + np.exp(-each))) for each in shifted], heads


@pytest.mark.parametrize(("log_odds", "limit"), [(-0.8, 0.04), (0.8, 0.04), (0, 0.015)])
def test_ten_counts_mend_a_biased_site_and_spare_a_sound_one(log_odds, limit):
    errors = []
    for seed in range(30):
        detections, heads = site(seed, log_odds)
        threshold = unbiased_threshold(detections[:10], heads[:10], 0.5)
        total = sum(len(each.above(threshold)) for each in detections[10:])
        errors.append(abs(total / heads[10:].sum() - 1))
    assert np.median(errors) < limit


def test_a_mistyped_count_moves_nothing():
    detections, heads = site(0, 0, photos=10)
    heads[3] *= 10
    assert unbiased_threshold(detections, heads, 0.5) == 0.5
