import pytest

from tests.metrics.cases import found, grid, noisy_model, truth
from wheatedge.metrics.confusion import confusion_matrix
from wheatedge.metrics.scores import score


def test_a_hit_a_wrong_class_a_miss_and_a_stray_each_have_their_cell():
    boxes = grid(4)
    labelled, detected = truth(boxes[:3], [0, 0, 1]), found(boxes[[0, 1, 3]], labels=[0, 1, 0])
    matrix = confusion_matrix([detected, found()], [labelled, truth()], classes=2)
    assert matrix.tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_with_one_class_it_gives_precision_and_recall(seed):
    detections, samples = noisy_model(seed)
    (hits, missed), (stray, _) = confusion_matrix([d.above(0.4) for d in detections], samples, 1)
    scores = score(detections, samples, 0.4)
    assert (hits / (hits + stray), hits / (hits + missed)) == (scores.precision, scores.recall)
