"""Ultralytics' real exports, against its own predictions from the same files."""

import json
import shutil
from functools import cache

import cv2
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import wheatedge
from tests.export.models import wheatedge as command
from wheatedge import Detector, WheatedgeError
from wheatedge.bench.detectors.yolo import load_yolo
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.synthetic import draw_field, write_synthetic_dataset
from wheatedge.inference.source import ArraySource

SIZE = 128
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    keep_peers_offline()
    pytest.importorskip("ultralytics")
    from ultralytics.nn.tasks import DetectionModel

    @cache
    def export(name, classes=("wheat", "weed"), **options):
        torch.manual_seed(0)
        network = DetectionModel(f"{name}.yaml", nc=len(classes), verbose=False)
        network.names = dict(enumerate(classes))
        # As initialised, every cell has the same tiny score, whatever the image.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
                module.weight.data.fill_(0.5)
        fields = np.stack([draw_field(SIZE, 12, seed)[0] for seed in range(6)])
        with torch.no_grad():
            network.train()(torch.from_numpy(fields).permute(0, 3, 1, 2) / 255)
        head = network.model[-1]
        for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
            branch[-1].bias.data.fill_(-2.2)
            branch[-1].weight.data *= 8
        weights = tmp_path_factory.mktemp(name) / "best.pt"
        torch.save({"model": network, "train_args": {"task": "detect"}}, weights)
        load_yolo(weights).export(format="onnx", simplify=False, **{"imgsz": SIZE, **options})
        return weights.with_suffix(".onnx")

    return export


def assert_same(found, theirs):
    assert len(found) == len(theirs)
    gaps = np.abs(found.boxes_xyxy[:, None] - theirs.xyxy.numpy()).max(axis=2, initial=0)
    alike = (gaps < 0.05) & (found.labels[:, None] == theirs.cls.numpy())
    alike &= np.abs(found.scores[:, None] - theirs.conf.numpy()) < 1e-4
    assert alike.any(axis=0).all()
    assert alike.any(axis=1).all()


@pytest.mark.parametrize(
    ("name", "options", "is_finished"),
    [
        ("yolo11n", {}, False),
        ("yolo11n", {"classes": ("wheat",), "imgsz": (96, 160), "batch": 2}, False),
        ("yolo11n", {"dynamic": True}, False),
        ("yolo11n", {"nms": True}, True),
        ("yolo26n", {}, False),
        ("yolo26n", {"nms": False}, True),
    ],
)
def test_boxes_are_those_that_ultralytics_predicts(export, name, options, is_finished):
    path = export(name, **options)
    assert (
        onnx.load(path).graph.output[0].type.tensor_type.shape.dim[2].dim_value == 6
    ) == is_finished
    theirs, ours, total = load_yolo(path), Detector(path), 0
    # Left alone, it shows an export of open size 640 pixels, whatever it was exported at.
    told = {"verbose": False} | ({"imgsz": SIZE} if "dynamic" in options else {})
    for seed, size in enumerate([(128, 128), (517, 300), (97, 211), (60, 45)]):
        image = draw_field(size, 12, seed)[0]
        bgr = [cv2.cvtColor(image, cv2.COLOR_RGB2BGR)] * options.get("batch", 1)
        expected = theirs.predict(bgr, **told)[0].boxes
        assert_same(ours(image), expected)
        total += len(expected)
        for threshold in (0.05, 0.4):
            expected = theirs.predict(bgr, conf=threshold, **told)[0].boxes
            assert_same(ours(image, threshold), expected)
    assert total > 20


def test_a_scale_tiles_the_photo_and_invalid_pixels_hold_nothing(export):
    path, tile = export("yolo11n"), draw_field(SIZE, 12)[0]
    whole, tiled = Detector(path)(tile), Detector(path, scale=1)(tile)
    assert len(tiled) > 0.8 * len(whole)
    assert np.isin(tiled.scores, whole.scores).all()
    photo = draw_field(3 * SIZE, 100)[0]
    assert len(Detector(path, scale=1)(photo)) > 3 * len(Detector(path)(photo))
    valid = np.zeros(photo.shape[:2], bool)
    valid[:, :200] = True
    found = Detector(path)(ArraySource(photo, valid))
    assert 0 < found.boxes_xyxy[:, ::2].mean(axis=1).max() < 200


def test_count_and_eval_take_it_and_name_the_defaults(export, tmp_path):
    path = export("yolo11n", classes=("wheat",), imgsz=(96, 160), batch=2)
    data = write_synthetic_dataset(tmp_path / "data", 1, 1, 2, SIZE)
    done = command("eval", path, data, "--json")
    assert (json.loads(done.stdout)["threshold"], done.returncode) == (0.25, 0)
    assert "Ultralytics' own defaults" in done.stderr
    assert "160x96" in done.stderr
    photo = next(data.rglob("*.jpg"))
    (row,) = wheatedge.count(photo, model=path, threshold=0.3, mm_per_pixel=1)
    assert row["count"] == len(Detector(path)(Image.open(photo), 0.3)) > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "segment"}, "task segment"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
        ({"names": "{0: 'a'"}, "damaged description"),
        ({"names": "{0: 'a'}"}, "does not fit"),
    ],
)
def test_other_kinds_of_export_are_refused(export, tmp_path, change, message):
    proto = onnx.load(path := shutil.copy(export("yolo11n"), tmp_path))
    onnx.helper.set_model_props(proto, {p.key: p.value for p in proto.metadata_props} | change)
    onnx.save(proto, path)
    with pytest.raises(WheatedgeError, match=message):
        Detector(path)(draw_field(SIZE, 12)[0])
