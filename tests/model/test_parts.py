"""Each part of the network against a plain statement of what it should compute."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from scipy.ndimage import map_coordinates
from torch import nn
from torch.nn import functional
from torchvision.ops import FeaturePyramidNetwork, box_iou

from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import PRESETS
from wheatedge.model.backbones.narrowing import narrow
from wheatedge.model.backbones.staged import StagedBackbone
from wheatedge.model.blocks import ConvNorm, GSConv
from wheatedge.model.boxes import to_xyxy
from wheatedge.model.depthwise import DepthwiseConv
from wheatedge.model.late_values import LateValues
from wheatedge.model.neck import FPN, BiFPN, GSBiFPN
from wheatedge.model.network import WHDETR
from wheatedge.model.rivalry import rival_overlaps
from wheatedge.model.sampling import DeformableAttention
from wheatedge.model.selection import Predictions


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_gsconv_interleaves_a_convolution_with_its_depthwise_one():
    block, features = GSConv(6, 8).eval(), torch.randn(2, 6, 5, 7)
    dense = block.dense(features)
    expected = functional.channel_shuffle(torch.cat([dense, block.depthwise(dense)], 1), 2)
    torch.testing.assert_close(block(features), expected)


def test_gs_bifpn_follows_equations_5_to_9():
    fusion = GSBiFPN(8, levels=5).eval()
    c = {level: torch.randn(1, 8, 128 >> level, 128 >> level) for level in range(3, 8)}

    def up(features):
        return features.repeat_interleave(2, 2).repeat_interleave(2, 3)

    def fuse(level, *maps):
        pooled = [functional.adaptive_max_pool2d(each, c[level].shape[-1]) for each in maps]
        return fusion.convs[level - 3](sum(pooled) / len(pooled))

    t = {7: c[7]}
    for level in (6, 5, 4, 3):
        t[level] = c[level] + up(t[level + 1])
    p3 = fuse(3, t[3])
    p4 = fuse(4, c[4], up(t[5]), p3)
    p5 = fuse(5, c[5], up(t[6]), p4, p3)
    p6 = fuse(6, c[6], up(t[7]), p5, p3)
    p7 = fuse(7, c[7], p6, p3)
    torch.testing.assert_close(fusion(list(c.values())), [p3, p4, p5, p6, p7], atol=1e-3, rtol=1e-3)


def test_deformable_attention_matches_bilinear_samples_taken_one_by_one():
    heads, levels, points, width = 2, 3, 3, 8
    shape = replace(PRESETS["wh-detr-l"], width=width, heads=heads, levels=levels, points=points)
    attention = DeformableAttention(shape)
    for weight in attention.parameters():
        weight.normal_(std=0.5)
    pyramid = [
        torch.randn(2, width, 8, 12),
        torch.randn(2, width, 4, 6),
        torch.randn(2, width, 2, 3),
    ]
    queries, boxes = torch.randn(2, 3, width), torch.rand(2, 3, 4)

    offsets = attention.offsets(queries).view(2, 3, heads, levels, points, 2)
    weights = attention.weights(queries).view(2, 3, heads, -1).softmax(-1)
    mixed = torch.zeros(2, 3, heads, width // heads)
    for index in np.ndindex(offsets.shape[:-1]):
        image, query, head, level, point = index
        box, values = boxes[image, query], attention.value(pyramid[level])[image].chunk(heads)[head]
        x, y = (box[:2] + offsets[index] * box[2:] / (2 * points)).tolist()
        at = [[y * values.shape[1] - 0.5], [x * values.shape[2] - 0.5]]
        sample = [map_coordinates(v.numpy(), at, order=1, mode="grid-constant")[0] for v in values]
        mixed[index[:3]] += weights[index[:3]][level * points + point] * torch.tensor(sample)
    expected = attention.output(mixed.flatten(2))
    torch.testing.assert_close(attention(queries, boxes, pyramid), expected, atol=1e-4, rtol=1e-4)

    # Only the first level is large enough to be gathered. Many points fall outside it.
    late = LateValues(shape)
    late.load_state_dict(attention.state_dict())
    late.values = nn.ModuleList([attention.value] * levels)
    torch.testing.assert_close(late(queries, boxes, pyramid), expected, atol=1e-4, rtol=1e-4)


def test_rivalry_reports_the_largest_overlap_with_a_better_query():
    boxes, logits = 20 + 40 * torch.rand(1, 30, 4), torch.randn(1, 30, 2)
    iou, areas = box_iou(to_xyxy(boxes[0]), to_xyxy(boxes[0])), boxes[0, :, 2:].prod(1)
    expected = torch.zeros(30, 2)
    for own, rival in itertools.permutations(range(30), 2):
        if logits[0, rival].max() > logits[0, own].max():
            shared = iou[own, rival] * (areas[own] + areas[rival]) / (1 + iou[own, rival])
            expected[own] = expected[own].maximum(
                torch.stack([iou[own, rival], shared / areas[own]])
            )
    torch.testing.assert_close(rival_overlaps(Predictions(logits, boxes))[0], expected.square())


def test_exactly_one_of_two_identical_queries_yields():
    twins = Predictions(torch.ones(1, 2, 1), torch.full((1, 2, 4), 30.0))
    assert rival_overlaps(twins)[0].round().tolist() == [[0, 0], [1, 1]]


def pretrained_backbone(hidden_share, examples):
    backbone = StagedBackbone(replace(PRESETS["wh-detr-n"], hidden_share=hidden_share)).eval()
    try:
        backbone.load_pretrained(examples)
    except WheatedgeError:
        pytest.skip("the pretrained weights cannot be fetched")
    return backbone


def fields(*seeds):
    images = np.stack([draw_field(192, 12, seed)[0] for seed in seeds])
    return torch.from_numpy(images).permute(0, 3, 1, 2)


def test_backbone_on_raw_pixels_gives_timms_features_on_normalised_ones():
    pixels = fields(0)
    actual = pretrained_backbone(1.0, pixels)(pixels)[0]
    reference = timm.create_model(
        PRESETS["wh-detr-n"].backbone, pretrained=True, features_only=True
    )
    mean, std = (torch.tensor(reference.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = reference.eval()((pixels / 255 - mean) / std)[2]
    # Only the first row and column see the padding, which is black here and grey there.
    torch.testing.assert_close(actual[..., 1:, 1:], expected[..., 1:, 1:], atol=2e-3, rtol=1e-3)


def test_narrowing_halves_the_weights_and_keeps_most_of_c3_on_unseen_images():
    whole, narrowed = (pretrained_backbone(share, fields(*range(8))) for share in (1.0, 0.5))
    expected, actual = (backbone(fields(20, 21))[0] for backbone in (whole, narrowed))
    sizes = [sum(weight.numel() for weight in each.parameters()) for each in (whole, narrowed)]
    assert sizes[1] < 0.55 * sizes[0]
    assert (expected - actual).square().mean() < 0.4 * expected.var((0, 2, 3)).mean()


def test_a_pretrained_backbone_keeps_the_fast_depthwise_layers():
    layers = pretrained_backbone(0.5, fields(0)).modules()
    assert {type(layer) for layer in layers if getattr(layer, "groups", 1) > 1} == {DepthwiseConv}


def test_narrowing_loses_nothing_where_channels_repeat():
    layers = nn.Sequential(ConvNorm(3, 32), ConvNorm(32, 32, 3, groups=32), ConvNorm(32, 8)).eval()
    for block in layers[:2]:
        block[0].weight[16:] = 2 * block[0].weight[:16]
        block[0].weight.abs_()
    images = torch.randn(4, 3, 16, 16)
    expected = layers(images)
    narrow(layers, 0.5, images)
    assert layers[1][0].weight.shape == (16, 1, 3, 3)
    torch.testing.assert_close(layers(images), expected, atol=0.02, rtol=0.02)


def test_the_fpn_is_torchvisions():
    ours, theirs = FPN(8, levels=3), FeaturePyramidNetwork([8] * 3, 8)
    theirs.inner_blocks, theirs.layer_blocks = nn.ModuleList([nn.Identity()] * 3), ours.eval().convs
    levels = [torch.randn(1, 8, 16 >> level, 24 >> level) for level in range(3)]
    torch.testing.assert_close(ours(levels), list(theirs(dict(enumerate(levels))).values()))


def test_the_bifpn_is_wired_as_efficientdets():
    fusion = BiFPN(8, levels=3).eval()
    c3, c4, c5 = (torch.randn(1, 8, 16 >> level, 16 >> level) for level in range(3))
    up, down = nn.Upsample(scale_factor=2), nn.MaxPool2d(2)
    middle = fusion.downwards[0][1]((c4 + up(c5)) / 2)
    p3 = fusion.downwards[1][1]((c3 + up(middle)) / 2)
    p4 = fusion.upwards[0][1]((c4 + middle + down(p3)) / 3)
    p5 = fusion.upwards[1][1]((c5 + down(p4)) / 2)
    torch.testing.assert_close(fusion([c3, c4, c5]), [p3, p4, p5], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("preset", ["wh-detr-n", "wh-detr-l"])
@pytest.mark.parametrize(
    ("gsconv", "parts"),
    [("nowhere", ""), ("neck", "neck"), ("head", "head"), ("everywhere", "backbone neck head")],
)
def test_gsconv_stands_only_where_it_is_asked_for(preset, gsconv, parts):
    model = WHDETR(PRESETS[preset].changed(gsconv=gsconv), classes=1)
    places = [name for name, layer in model.named_modules() if isinstance(layer, GSConv)]
    head = {"dense": "head", "projections": "head"}
    assert {head.get(top := name.split(".")[0], top) for name in places} == set(parts.split())
