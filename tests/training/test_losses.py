import itertools
import math

import pytest
import torch
from torchvision.ops import (
    box_iou,
    complete_box_iou_loss,
    distance_box_iou_loss,
    generalized_box_iou,
)

from tests.loader.devices import DEVICES
from wheatedge.model.architecture import PRESETS
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.network import WHDETR, Outputs
from wheatedge.model.selection import Predictions, Selection
from wheatedge.training.loop.optimizer import muon_directions, orthogonalised
from wheatedge.training.loop.step import step_losses
from wheatedge.training.losses.box import ciou_loss, eiou_loss, overlap, wiou_loss
from wheatedge.training.losses.denoising import near_copies, noise
from wheatedge.training.losses.dense import gaussians
from wheatedge.training.losses.matching import UNMATCHED, assign, matching_costs
from wheatedge.training.losses.targets import Targets
from wheatedge.training.losses.total import losses
from wheatedge.training.settings.fields import Settings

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


def test_ciou_and_its_gradient_are_torchvisions():
    first, second = random_boxes(200).requires_grad_(), random_boxes(200)
    ours = ciou_loss(first, second, overlap(first, second))
    theirs = complete_box_iou_loss(to_xyxy(first), to_xyxy(second))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), first) for each in (ours, theirs)))


def test_wiou_on_a_worked_example():
    first, second = torch.tensor([0.0, 0, 4, 4]), torch.tensor([2.0, 0, 4, 4])
    loss = wiou_loss(first, second, overlap(first, second))
    assert loss.item() == pytest.approx(math.exp(2**2 / (6**2 + 4**2)) * (1 - 8 / 24))


def match(predictions, targets):
    return assign(matching_costs(predictions, targets, 128), targets.counts)


def test_matching_finds_shuffled_copies_of_the_truths():
    targets = random_targets(5, 0, 9)
    order = torch.randperm(9)
    boxes = (targets.boxes_cxcywh + 0.1)[None, :, order]
    assigned = match(Predictions(torch.zeros(1, 3, 9, 1), boxes), targets)
    assert torch.equal(assigned[0], torch.where(targets.valid[:, order], order, UNMATCHED))


def test_matching_survives_nan_and_more_boxes_than_queries():
    predictions = Predictions(torch.full((1, 1, 4, 1), torch.nan), random_boxes(1, 1, 4))
    assigned = match(predictions, random_targets(30))
    assert len(set(assigned.flatten().tolist()) - {UNMATCHED}) == 4


def test_empty_slots_change_no_loss():
    model, targets = WHDETR(PRESETS["wh-detr-n"], classes=3), random_targets(7, 0, 2, classes=3)
    images = torch.randint(256, (3, 3, 128, 128), dtype=torch.uint8)
    plain, wide = (
        step_losses(model, images, t, 20, Settings()) for t in (targets, targets.widened(9))
    )
    torch.testing.assert_close(wide, plain)


@pytest.mark.parametrize(
    ("score_loss", "iou", "best"),
    [
        ("matchability", 0.7, 0.7**1.5),
        ("varifocal", 0.7, 0.7),
        ("hit", 0.7, 0.95),
        ("hit", 0.2, 0.05),
    ],
)
def test_the_score_that_a_matched_box_is_taught(score_loss, iou, best):
    targets = Targets.pad([torch.tensor([[0.0, 0, 40, 40]])], [torch.tensor([0])], CPU)
    box, scores = torch.tensor([[[20, 20, 40, 40 * iou]]]), torch.linspace(0.01, 0.99, 99)
    settings, matched = Settings(score_loss=score_loss), torch.zeros(1, 1, 1, dtype=torch.int64)

    def loss_at(score):
        found = Predictions(score.logit().reshape(1, 1, 1), box)
        outputs = Outputs(Selection(box, found, found), [found], [])
        return losses(outputs, targets, matched, (1, 1), settings).score

    assert min(scores, key=loss_at) == pytest.approx(best, abs=0.01)


def test_each_bell_peaks_at_its_boxs_centre_cell():
    targets = random_targets(12, 3)
    heat, cells = gaussians(targets, 16, 20).max(-1)
    column, row = (targets.boxes_cxcywh[..., :2] // 8).long().unbind(-1)
    assert torch.equal(heat, targets.valid.float())
    assert torch.equal(cells[targets.valid], (20 * row + column)[targets.valid])


def test_near_copies_overlap_their_truths_more_than_far_ones():
    targets = random_targets(10, 4)
    noised, assigned = noise(targets, 1, copies=100, seed=1), near_copies(targets, groups=10)
    image, query = (assigned != UNMATCHED).nonzero(as_tuple=True)
    truths = targets.boxes_cxcywh[image, assigned[image, query]]
    near = overlap(noised.boxes_cxcywh[image, query], truths).iou
    far = overlap(noised.boxes_cxcywh[image, query + 10], truths).iou
    assert len(near) == 140
    assert near.mean() > 0.3 > far.mean()


@pytest.mark.parametrize(
    ("preset", "counts"), list(itertools.product(["wh-detr-n", "wh-detr-l"], [(0, 0), (60, 1)]))
)
def test_every_weight_gets_a_finite_gradient(preset, counts):
    """With no boxes at all, where DDP would hang otherwise, and with more boxes than queries."""
    model, targets = WHDETR(PRESETS[preset], classes=2), random_targets(*counts, classes=2)
    images = torch.randint(256, (2, 3, 128, 128), dtype=torch.uint8)
    noised = noise(targets, 2, copies=10, seed=0)
    step_losses(model, images, targets, 20, Settings(), noised).sum().backward()
    for name, weight in model.named_parameters():
        assert weight.grad is not None, name
        assert weight.grad.isfinite().all(), name


def test_orthogonalising_approaches_the_svds_polar_factor():
    matrices = torch.randn(3, 32, 96)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrices) - left @ right, 2).max() < 0.35


@pytest.mark.parametrize("device", DEVICES)
def test_muon_treats_each_weight_as_if_it_were_alone(device):
    shapes = [(16, 48), (48, 16), (16, 8, 3, 3), (96, 16, 1, 1), (16, 48), (32, 32)]
    updates = [torch.randn(shape, device=device) for shape in shapes]
    updates[2] = updates[2].contiguous(memory_format=torch.channels_last)
    for update, direction in zip(updates, muon_directions(updates), strict=True):
        matrix = update.flatten(1)
        expected = 0.2 * max(matrix.shape) ** 0.5 * orthogonalised(matrix[None])[0]
        torch.testing.assert_close(direction.flatten(1), expected, atol=1e-3, rtol=1e-3)
