"""CUDA graphs against the plain steps that they record."""

import copy
import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from tests.training.test_losses import random_targets
from wheatedge.model.file import save_model, untrained_model
from wheatedge.training.loop.optimizer import make_optimizer
from wheatedge.training.loop.step import ReplayedSteps, step_losses
from wheatedge.training.losses.distillation import Teacher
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


@pytest.mark.parametrize("presets", [(), ("wh-detr-n", "wh-detr-s")])
def test_replayed_gradients_accumulate_as_plain_ones_do_while_batches_change_shape(
    twins, presets, tmp_path
):
    plain, recorded = twins
    teachers = []
    for preset in presets:
        model, info = untrained_model(preset, 128)
        torch.nn.init.zeros_(model.dense.score.bias)  # So that it sees something.
        save_model(model, replace(info, trained=True), tmp_path / "teacher.safetensors")
        teachers.append(Teacher(str(tmp_path / "teacher.safetensors"), info))
        teachers[-1].network.cuda()
    replayed = ReplayedSteps(recorded, Settings(), teachers)
    batches = [(9, 3, 5), (0, 0, 0), (2, 1), (130, 4, 0), (1, 2, 3), (5, 6), (4, 4, 4)]
    for side, counts in zip([128] * 6 + [160], batches, strict=True):
        pixels = torch.randint(256, (len(counts), side, side, 3), dtype=torch.uint8, device="cuda")
        images = pixels.permute(0, 3, 1, 2)
        targets = Targets(*(part.cuda() for part in random_targets(*counts)[:3]), list(counts))
        expected = step_losses(plain, images, targets, 40, Settings(), teachers=teachers)
        loss, parts = replayed(images, targets, lambda _: 40)
        (0.5 * expected.sum()).backward()
        (0.5 * loss).backward()
        assert (parts[-1] > 0) == bool(presets)
        torch.testing.assert_close(parts, expected, atol=1e-4, rtol=1e-3)
        assert (gradients(recorded) - gradients(plain)).norm() < 1e-3 * gradients(plain).norm()


def test_a_replayed_optimiser_takes_the_plain_ones_steps(twins):
    for model, cuda_graphs in zip(twins, (False, True), strict=True):
        optimizer = make_optimizer(model, Settings(), "32-true", cuda_graphs)
        torch.manual_seed(1)
        for _ in range(3):
            for weight in model.parameters():
                weight.grad = torch.randn_like(weight)
            optimizer.step()
    torch.testing.assert_close(twins[1].state_dict(), twins[0].state_dict(), atol=1e-5, rtol=1e-4)


RANK = """
import json, os, sys, torch, wheatedge
from lightning.pytorch.strategies import DDPStrategy
from wheatedge.training.loop.learner import Learner

data, out, backend = sys.argv[1:]
# Each process is a host of its own, so that all of them take the one GPU.
os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1", GROUP_RANK=os.environ["RANK"])
DDPStrategy._get_process_group_backend = lambda _: backend

def report(learner):
    weights = torch.nn.utils.parameters_to_vector(w.contiguous() for w in learner.parameters())
    record = {
        "backend": torch.distributed.get_backend(),
        "graphs": len(learner._replayed._recordings),
        "weights": weights.double().abs().sum().item(),
        "losses": [row["loss"] for row in learner.state.history],
    }
    with open(f"{out}/{learner.global_rank}.json", "w") as file:
        json.dump(record, file)

Learner.on_train_end = report
wheatedge.train(data, f"{out}/run", size=128, epochs=40, batch_size=4, pretrained=False)
"""


@pytest.mark.parametrize(("backend", "ranks"), [("nccl", 1), ("gloo", 2)])
def test_processes_replay_their_steps_and_keep_the_same_weights(backend, ranks, field, tmp_path):
    (tmp_path / "rank.py").write_text(RANK)
    launch = (
        f"-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node {ranks}"
    )
    command = [sys.executable, *launch.split(), tmp_path / "rank.py", field, tmp_path, backend]
    subprocess.run(command, check=True, timeout=300)
    records = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks)]
    for record in records:
        assert record["backend"] == backend
        assert record["graphs"] > 0
        assert record["weights"] == pytest.approx(records[0]["weights"], rel=1e-8)
        assert record["losses"][-1] < 0.8 * record["losses"][0]
