"""CUDA graphs against the plain steps that they record."""

import copy

import pytest
import torch

from tests.training.test_losses import random_targets
from wheatedge.model.file import untrained_model
from wheatedge.training.loop.optimizer import make_optimizer
from wheatedge.training.loop.step import ReplayedSteps, step_losses
from wheatedge.training.losses.targets import Targets
from wheatedge.training.settings.fields import Settings

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@pytest.fixture
def twins():
    torch.manual_seed(0)
    model = untrained_model("wh-detr-n", 128)[0].train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.1
    model.decoder.noised_labels.requires_grad_(False)
    model.to("cuda", memory_format=torch.channels_last)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield model, copy.deepcopy(model)


def gradients(model):
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])


def test_replayed_gradients_accumulate_as_plain_ones_do_while_batches_change_shape(twins):
    plain, recorded = twins
    replayed = ReplayedSteps(recorded, Settings())
    batches = [(9, 3, 5), (0, 0, 0), (2, 1), (70, 4, 0), (1, 2, 3), (5, 6), (4, 4, 4)]
    for side, counts in zip([128] * 6 + [160], batches, strict=True):
        pixels = torch.randint(256, (len(counts), side, side, 3), dtype=torch.uint8, device="cuda")
        images = pixels.permute(0, 3, 1, 2)
        targets = Targets(*(part.cuda() for part in random_targets(*counts)[:3]), list(counts))
        expected = step_losses(plain, images, targets, 40, Settings())
        loss, parts = replayed(images, targets, 40)
        (0.5 * expected.sum()).backward()
        (0.5 * loss).backward()
        torch.testing.assert_close(parts, expected, atol=1e-4, rtol=1e-3)
        assert (gradients(recorded) - gradients(plain)).norm() < 1e-3 * gradients(plain).norm()


def test_a_replayed_optimiser_takes_the_plain_ones_steps(twins):
    for model, cuda_graphs in zip(twins, (False, True), strict=True):
        optimizer = make_optimizer(model, Settings(), True, cuda_graphs)
        torch.manual_seed(1)
        for _ in range(3):
            for weight in model.parameters():
                weight.grad = torch.randn_like(weight)
            optimizer.step()
    torch.testing.assert_close(twins[1].state_dict(), twins[0].state_dict(), atol=1e-5, rtol=1e-4)
