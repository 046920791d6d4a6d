import numpy as np
import pytest

from wheatedge.export.runtime.agreement import EXACT, ROUNDED, disagreement
from wheatedge.export.runtime.base import RawOutputs


def outputs(seed, queries=200):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 480, (2, queries, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(15, 40, corners.shape)], axis=2)
    scores = rng.uniform(0, 1, (2, queries)) ** 4
    return RawOutputs(boxes, scores, rng.integers(0, 2, (2, queries)))


@pytest.mark.parametrize("seed", range(10))
def test_order_does_not_matter_even_among_ties(seed):
    expected = outputs(seed)
    expected = expected._replace(scores=expected.scores.round(1))
    order = np.random.default_rng(seed).permutation(200)
    assert disagreement(expected, RawOutputs(*(part[:, order] for part in expected)), EXACT) is None


def test_other_poor_queries_may_be_chosen():
    expected = outputs(0)
    poor = (expected.scores < 0.01)[..., None]
    boxes = np.where(poor, outputs(1).boxes_xyxy, expected.boxes_xyxy)
    assert disagreement(expected, expected._replace(boxes_xyxy=boxes), EXACT) is None


@pytest.mark.parametrize("tolerance", [EXACT, *ROUNDED.values()])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda o: o._replace(boxes_xyxy=o.boxes_xyxy + 5),
        lambda o: o._replace(boxes_xyxy=o.boxes_xyxy[..., [1, 0, 3, 2]]),
        lambda o: o._replace(scores=o.scores / 2),
        lambda o: o._replace(scores=o.scores[:, ::-1]),
        lambda o: o._replace(scores=o.scores * np.nan),
        lambda o: o._replace(labels=1 - o.labels),
        lambda o: RawOutputs(*(part[[0, 0]] for part in o)),
        lambda o: RawOutputs(*(part[:, :100] for part in o)),
    ],
)
def test_real_differences_are_found(spoil, tolerance):
    assert disagreement(outputs(0), spoil(outputs(0)), tolerance)
