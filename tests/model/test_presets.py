"""One battery, run over every preset."""

import pytest
import torch

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import PRESETS
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.deploy import deployable
from wheatedge.model.file import load_model, save_model, untrained_model
from wheatedge.training.losses.denoising import noise
from wheatedge.training.losses.targets import Targets


@pytest.fixture(scope="module", params=PRESETS)
def untrained(request):
    return untrained_model(request.param, 160)


def pixels(batch, height=160, width=160):
    random = torch.Generator().manual_seed(0)
    return torch.randint(256, (batch, height, width, 3), dtype=torch.uint8, generator=random)


def assert_same_queries(first, second):
    """Rows of (box, score), in any order."""
    distances = torch.cdist(first.double(), second.double(), p=float("inf"))
    assert distances.amin(1).quantile(0.95) < 0.02


@torch.no_grad()
def test_deployed_copy_gives_the_networks_own_results(untrained):
    model, images = untrained[0], pixels(1, 160, 224)
    logits, boxes = model(images.permute(0, 3, 1, 2)).layers[-1]
    deployed = deployable(model)
    boxes_xyxy, scores, labels = deployed(images)
    fused = deployed if model.architecture.has_staged_backbone else deployed.network.neck
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fused.modules())
    assert labels.shape == (1, model.architecture.queries)
    assert_same_queries(
        torch.cat([to_xyxy(boxes), 100 * logits.sigmoid()], -1)[0],
        torch.cat([boxes_xyxy, 100 * scores[..., None]], -1)[0],
    )


@pytest.mark.parametrize(
    "change",
    [{"neck": "none"}, {"neck": "bifpn"}, {"gsconv": "nowhere"}, {"gsconv": "everywhere"}],
    ids=str,
)
def test_the_large_presets_variants_are_deployed_exactly(change, monkeypatch):
    small = {"backbone": PRESETS["wh-detr-n"].backbone, "width": 64, "decoder_layers": 2}
    monkeypatch.setitem(PRESETS, "variant", PRESETS["wh-detr-l"].changed(**small, **change))
    test_deployed_copy_gives_the_networks_own_results(untrained_model("variant", 160))


@torch.no_grad()
def test_an_image_does_not_depend_on_its_batch(untrained):
    deployed, images = deployable(untrained[0]), pixels(2)
    assert_same_queries(deployed(images)[0][1], deployed(images[1:])[0][0])


@torch.no_grad()
def test_fewer_layers_give_that_layers_predictions(untrained):
    model, images = untrained[0], pixels(1)
    first = model(images.permute(0, 3, 1, 2), queries=40).layers[0]
    boxes_xyxy = deployable(model, queries=40, decoder_layers=1)(images)[0]
    assert_same_queries(to_xyxy(first.boxes_cxcywh)[0], boxes_xyxy[0])


@torch.no_grad()
def test_noised_truths_do_not_leak_into_the_real_queries(untrained):
    model, images = untrained[0], pixels(1).permute(0, 3, 1, 2)
    truths = Targets.pad([torch.tensor([[10.0, 20, 60, 90]])], [torch.tensor([0])], images.device)
    plain, noised = model(images), model(images, noised=noise(truths, 1, copies=3, seed=0))
    assert noised.denoised[-1].logits.shape == (1, 6, 1)
    torch.testing.assert_close(noised.layers[-1], plain.layers[-1], atol=1e-2, rtol=1e-3)


def test_a_saved_model_opens_whole(untrained, tmp_path):
    model, info = untrained
    save_model(model, info, tmp_path / "model.safetensors")
    loaded, loaded_info = load_model(tmp_path / "model.safetensors")
    assert loaded.architecture == model.architecture
    assert loaded_info.to_json() == info.to_json()
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_parameters_stay_under_the_papers_count(untrained):
    assert sum(weight.numel() for weight in untrained[0].parameters()) < 37e6


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x02\0\0\0\0\0\0\0{}"])
def test_other_files_are_refused_by_name(content, tmp_path):
    (tmp_path / "odd.safetensors").write_bytes(content)
    with pytest.raises(WheatedgeError, match=r"odd\.safetensors"):
        load_model(tmp_path / "odd.safetensors")
