"""timm's networks as backbones, against timm's own outputs."""

import pytest
import timm
import torch
from torch import nn

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import PRESETS
from wheatedge.model.backbones import make_backbone
from wheatedge.model.deploy import deployable
from wheatedge.model.depthwise import DepthwiseConv
from wheatedge.model.network import WHDETR

TINY_VIT = "vit_tiny_patch16_224"


def on(backbone, **changes):
    return PRESETS["wh-detr-n"].changed(backbone=backbone, **changes)


def pixels(height, width):
    return 255 * torch.rand(1, 3, height, width, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "name", ["resnet18", "convnext_atto", "efficientnet_lite0", "resnetv2_18", TINY_VIT]
)
def test_a_backbone_trains_all_its_weights_and_is_deployed_unchanged(name):
    model, images = WHDETR(on(name), classes=1), pixels(128, 160)
    levels = model.backbone(images)
    assert [level.shape[1:] for level in levels] == [
        (channels, 128 // stride, 160 // stride)
        for channels, stride in zip(model.backbone.channels, (8, 16, 32), strict=True)
    ]
    sum(level.sum() for level in levels).backward()
    assert all(w.grad is not None for w in model.backbone.parameters() if w.requires_grad)
    with torch.no_grad():
        torch.testing.assert_close(
            deployable(model).network.backbone(images), model.eval().backbone(images)
        )


def test_an_hgnet_can_be_shortened():
    whole, short = (
        make_backbone(on("hgnetv2_b0", hidden_share=1, backbone_blocks=blocks))
        for blocks in (None, (1, 1, 1, 1))
    )
    assert short.channels == whole.channels
    assert len(short.state_dict()) < len(whole.state_dict())


@torch.no_grad()
def test_a_pretrained_backbone_gives_timms_own_features():
    name, images = "resnet18.a1_in1k", pixels(64, 64)
    backbone = make_backbone(on(name)).eval()
    try:
        backbone.load_pretrained(images)
    except WheatedgeError as error:
        pytest.skip(str(error))
    classifier = timm.create_model(name, pretrained=True).eval()
    mean, std = (torch.tensor(classifier.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = classifier.forward_features((images / 255 - mean) / std)
    torch.testing.assert_close(backbone(images)[2], expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_one_window_of_a_vit_is_timms_own_forward_pass():
    backbone, images = make_backbone(on(TINY_VIT)).eval(), pixels(192, 192)
    expected = backbone.transformer.forward_features(backbone.normalise(images))[:, 1:]
    actual = backbone(images)[1][:, 192:].flatten(2).transpose(1, 2)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_vit_sees_the_same_ground_alike_in_tiles_of_any_size():
    backbone, ground = make_backbone(on(TINY_VIT)).eval(), pixels(192, 384)
    small, large = (backbone(ground.repeat(1, 1, *times))[1] for times in ((1, 1), (2, 2)))
    torch.testing.assert_close(large, small.repeat(1, 1, 2, 2), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("resnet19", {}, "timm has no backbone"),
        ("swin_tiny_patch4_window7_224", {}, "cannot be a backbone"),
        ("vit_relpos_small_patch16_224", {}, "not a plain ViT"),
        ("resnet18", {"backbone_blocks": (1, 1, 1, 1)}, "backbone_blocks"),
        ("resnet18", {"hidden_share": 0.5}, "hidden_share"),
    ],
)
def test_a_network_that_cannot_serve_is_refused_with_the_reason(name, changes, message):
    with pytest.raises(WheatedgeError, match=message):
        make_backbone(on(name, **changes))


@pytest.mark.parametrize("kernel", [3, 5, 7])
@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_gradients_in_bfloat16_are_torchs_own(kernel, stride):
    torch.manual_seed(0)
    ours = DepthwiseConv(8, kernel, stride)
    plain = nn.Conv2d(8, 8, kernel, stride, kernel // 2, groups=8, bias=False)
    plain.weight = ours.weight
    features = torch.randn(2, 8, 9, 12).bfloat16().float().requires_grad_()
    wanted = torch.randn_like(plain(features))
    actual, expected = (
        torch.autograd.grad((output * wanted).sum(), [features, ours.weight])
        for output in (ours(features.bfloat16()), plain(features))
    )
    for first, second in zip(actual, expected, strict=True):
        assert (first - second).abs().max() < 0.02 * second.abs().max()
