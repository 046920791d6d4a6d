import itertools

import pytest
import torch
from torchvision.ops import box_iou, distance_box_iou_loss, generalized_box_iou

from wheatedge.model.architecture import PRESETS
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.network import WHDETR
from wheatedge.model.selection import Guesses
from wheatedge.training.box_loss import eiou_loss, overlap
from wheatedge.training.denoising import near_copies, noise
from wheatedge.training.dense_loss import gaussians
from wheatedge.training.loss import losses
from wheatedge.training.matching import match
from wheatedge.training.optimizer import orthogonalised
from wheatedge.training.settings import Settings
from wheatedge.training.targets import Targets

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_boxes(*shape):
    return torch.cat([20 + 88 * torch.rand(*shape, 2), 4 + 36 * torch.rand(*shape, 2)], -1)


def random_targets(*counts, classes=1):
    boxes = [to_xyxy(random_boxes(count)) for count in counts]
    return Targets.pad(boxes, [torch.randint(classes, (count,)) for count in counts], CPU)


def test_iou_and_giou_match_torchvision():
    first, second = random_boxes(40), random_boxes(50)
    shape = overlap(first[:, None], second)
    torch.testing.assert_close(shape.iou, box_iou(to_xyxy(first), to_xyxy(second)))
    torch.testing.assert_close(shape.giou, generalized_box_iou(to_xyxy(first), to_xyxy(second)))


def test_eiou_without_its_side_terms_is_torchvisions_diou():
    first, second = random_boxes(200), random_boxes(200)
    expected = distance_box_iou_loss(to_xyxy(first), to_xyxy(second))
    torch.testing.assert_close(eiou_loss(first, second, overlap(first, second), 0, 0), expected)


def test_eiou_on_a_worked_example():
    inner, outer = torch.tensor([0.0, 0, 2, 1]), torch.tensor([0.0, 0, 4, 4])
    loss = eiou_loss(inner, outer, overlap(inner, outer), alpha=2, beta=3)
    assert loss.item() == pytest.approx(1 - 2 / 16 + 2 * (2 / 4) ** 2 + 3 * (3 / 4) ** 2)


def test_matching_finds_shuffled_copies_of_the_truths():
    targets = random_targets(5, 0, 9)
    order = torch.randperm(9)
    boxes = (targets.boxes_cxcywh + 0.1)[None, :, order]
    pairs = match(Guesses(torch.zeros(1, 3, 9, 1), boxes), targets, 128)
    assert pairs.image.tolist() == [0] * 5 + [2] * 9
    assert order[pairs.query].tolist() == pairs.truth.tolist()


def test_matching_survives_nan_and_more_boxes_than_queries():
    guesses = Guesses(torch.full((1, 1, 4, 1), torch.nan), random_boxes(1, 1, 4))
    pairs = match(guesses, random_targets(30), 128)
    assert sorted(pairs.query.tolist()) == [0, 1, 2, 3]
    assert len(set(pairs.truth.tolist())) == 4


def test_each_bell_peaks_at_its_boxs_centre_cell():
    targets = random_targets(12, 3)
    heat, cells = gaussians(targets, 16, 20).max(-1)
    column, row = (targets.boxes_cxcywh[..., :2] // 8).long().unbind(-1)
    assert torch.equal(heat, targets.valid.float())
    assert torch.equal(cells[targets.valid], (20 * row + column)[targets.valid])


def test_near_copies_overlap_their_truths_more_than_far_ones():
    targets = random_targets(10, 4)
    noised, pairs = noise(targets, 1, copies=100, seed=1), near_copies(targets, 1, groups=10)
    truths = targets.boxes_cxcywh[pairs.image, pairs.truth]
    near = overlap(noised.boxes_cxcywh[pairs.image, pairs.query], truths).iou
    far = overlap(noised.boxes_cxcywh[pairs.image, pairs.query + 10], truths).iou
    assert len(near) == 140
    assert near.mean() > 0.3 > far.mean()


@pytest.mark.parametrize(
    ("preset", "counts"), list(itertools.product(["wh-detr-n", "wh-detr-l"], [(0, 0), (60, 1)]))
)
def test_every_weight_gets_a_finite_gradient(preset, counts):
    """With no boxes at all, where DDP would hang otherwise, and with more boxes than queries."""
    model, targets = WHDETR(PRESETS[preset], classes=2), random_targets(*counts, classes=2)
    images = torch.randint(256, (2, 3, 128, 128), dtype=torch.uint8)
    outputs = model(images, queries=20, noised=noise(targets, 2, copies=10, seed=0))
    sum(losses(outputs, targets, (16, 16), Settings())).backward()
    for name, weight in model.named_parameters():
        assert weight.grad is not None, name
        assert weight.grad.isfinite().all(), name


def test_orthogonalising_approaches_the_svds_polar_factor():
    matrices = torch.randn(3, 32, 96)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrices) - left @ right, 2).max() < 0.35
