"""One battery, run over every baseline."""

from dataclasses import replace

import pytest
import timm
import torch
from torch import nn

import wheatedge
from wheatedge.data.images import read_image
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.model.activation import heat_map
from wheatedge.model.architecture import BASELINES
from wheatedge.model.build import build
from wheatedge.model.deploy import fused_copy
from wheatedge.model.file import load_model, load_network, save_model, untrained_model


@pytest.fixture(scope="module", params=BASELINES)
def baseline(request):
    torch.manual_seed(0)
    return build({"baseline": request.param}, classes=2)


def field(side=128):
    image, boxes = draw_field(side, 5, seed=0)
    return torch.from_numpy(image), torch.from_numpy(boxes)


def test_the_backbone_takes_timms_weights_and_gives_its_features(baseline):
    classifier = timm.create_model(baseline.imagenet_backbone, zero_init_last=False)
    pixels = torch.randn(4, 3, 64, 64)
    with torch.no_grad():
        for layer in classifier.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
                layer.weight.uniform_(0.1, 0.5)
        classifier(pixels)
        baseline.take_backbone(classifier)
        features = baseline.backbone(pixels)
    features = getattr(features, "feature_maps", features)
    last = list(features.values() if isinstance(features, dict) else features)[-1]
    torch.testing.assert_close(last, classifier.forward_features(pixels), atol=1e-4, rtol=1e-4)


def test_a_batch_without_boxes_still_reaches_every_weight_that_others_do(baseline):
    """Else DDP would hang."""
    image, boxes = field()
    images, reached = image.permute(2, 0, 1).expand(2, -1, -1, -1), []
    for count in (len(boxes), 0):
        baseline.train().zero_grad()
        loss = baseline.loss(images, [boxes[:count]] * 2, [torch.arange(count) % 2] * 2)
        loss.backward()
        assert loss.isfinite()
        reached.append({n for n, w in baseline.named_parameters() if w.grad is not None})
    assert reached[0] == reached[1] == {name for name, _ in baseline.named_parameters()}


def test_its_file_detects_as_it_did_but_is_not_exported(baseline, tmp_path):
    info = replace(
        untrained_model("wh-detr-n", 128)[1],
        architecture={"baseline": baseline.name},
        class_names=("head", "weed"),
    )
    save_model(baseline, info, path := tmp_path / "model.safetensors")
    with torch.no_grad():
        boxes, scores, labels = baseline.eval()(field()[0][None])
        torch.testing.assert_close(load_network(path)[0](field()[0][None]), (boxes, scores, labels))
        fused = fused_copy(baseline)
        torch.testing.assert_close(
            fused(field()[0][None])[1].max(), scores.max(), atol=1e-3, rtol=0
        )
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fused.modules())
    assert boxes.shape == (*scores.shape, 4)
    assert set(labels.flatten().tolist()) <= {0, 1}
    with pytest.raises(WheatedgeError, match="only WH-DETR"):
        load_model(path)


def test_it_has_a_heat_map(baseline):
    heat = heat_map(baseline.eval(), field()[0], threshold=0)
    assert heat.shape == (16, 16)
    assert (heat.min() >= 0, heat.max()) == (True, 1)


def test_detr_takes_cocos_weights_for_all_but_its_classes(real_data):
    import transformers

    ours = build({"baseline": "detr"}, classes=1).eval()
    try:
        ours.load_coco()
    except WheatedgeError:
        pytest.skip("the COCO weights cannot be fetched")
    theirs = transformers.DetrForObjectDetection.from_pretrained(ours.coco).eval()
    sample = wheatedge.load_dataset(real_data / "gwhd").samples[0]
    image = read_image(sample.path)[:256, :256].copy()
    processor = transformers.DetrImageProcessor(do_resize=False)
    with torch.no_grad():
        outputs = theirs(**processor(image, return_tensors="pt"))
        boxes = ours(torch.from_numpy(image)[None])[0][0]
    (expected,) = processor.post_process_object_detection(outputs, -1, [(256, 256)])
    torch.testing.assert_close(boxes, expected["boxes"], atol=0.1, rtol=0)
