"""What a teacher shows its student, and the loss against it."""

from dataclasses import replace

import cv2
import pytest
import torch
from torch.distributions import Bernoulli, kl_divergence
from torchvision.ops import box_iou

from wheatedge import Detector, load_dataset
from wheatedge.data.images import read_image
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.selection import Predictions
from wheatedge.training.losses.distillation import Teacher, distillation_loss
from wheatedge.training.settings.fields import Settings


def test_the_loss_is_the_divergence_from_the_teachers_mean():
    torch.manual_seed(0)
    boxes = 10 + 20 * torch.rand(2, 50, 4)
    student, *teachers = (Predictions(3 * torch.randn(2, 50, 2), boxes) for _ in range(3))
    mean = sum(teacher.logits.sigmoid() for teacher in teachers) / 2
    expected = kl_divergence(Bernoulli(mean), Bernoulli(logits=student.logits)).sum() / 4
    loss = distillation_loss(student, teachers, torch.tensor(4), Settings())
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
    moved = student._replace(boxes_cxcywh=boxes + 3)
    assert distillation_loss(moved, teachers, torch.tensor(4), Settings()) > loss + 0.1


@pytest.mark.parametrize("side", [768, 384])
def test_a_teacher_shows_the_heads_in_its_students_pixels(real_data, side):
    sample, info = load_dataset(real_data / "gwhd").split("test").samples[0], Detector().info
    student = replace(info, object_size=info.object_size * side / info.input_size)
    image = cv2.resize(read_image(sample.path), (side, side), interpolation=cv2.INTER_AREA)
    logits, boxes = Teacher("bundled", student)(torch.from_numpy(image).permute(2, 0, 1)[None])
    assert logits.shape == (1, (side // 8) ** 2, 1)
    hottest = to_xyxy(boxes[0, logits[0, :, 0].topk(20).indices])
    overlaps = box_iou(hottest, torch.from_numpy(sample.boxes_xyxy) * side / 1024)
    assert overlaps.amax(1).median() > 0.7
