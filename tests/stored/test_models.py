"""Stored models find what they found, and stored measurements are read."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from tests.export.fake_gpu import fake_gpu  # noqa: F401
from wheatedge import Detector

MODELS = [
    "model.onnx",
    "model.safetensors",
    "mobilenet-medium-peaks.safetensors",
    "mobilenet-whole-tokens.safetensors",
    "mobilenet-gsconv-bifpn.safetensors",
    "hgnet-gsconv-tokens.safetensors",
    "hgnet-fpn-peaks.safetensors",
]


def assert_finds_as_recorded(stored, model, name):
    recorded = json.loads((stored / "detections.json").read_text())[name]
    with Detector(model, threshold=0, scale=1) as detector:
        found = detector(stored / "data/images/val_0000.jpg")
    # The best ten, in any order: rounding may swap near ties, or change the last query chosen.
    boxes, scores = np.array(recorded["boxes_xyxy"][:10]), recorded["scores"][:10]
    distances = np.abs(boxes[:, None] - found.boxes_xyxy).max(axis=2)
    assert distances.min(axis=1).max() < 0.05
    np.testing.assert_allclose(found.scores[distances.argmin(axis=1)], scores, rtol=2e-3)
    np.testing.assert_allclose(found.scores[:10], scores, rtol=2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_finds_the_same_heads(stored, name):
    assert_finds_as_recorded(stored, stored / "models" / name, name)


def test_a_model_is_exported_again(stored, run):
    assert run("export models/model.safetensors --out again.onnx")[0] == 0
    assert_finds_as_recorded(stored, "again.onnx", "model.onnx")


def test_an_engines_record_is_read_and_its_probe_passes(stored, run, fake_gpu):  # noqa: F811
    # The fake GPU's plans are ONNX files, so the record is told of that plan and that library.
    plan, path = Path("models/model.onnx").read_bytes(), Path("models/model.engine.json")
    Path("models/model.engine").write_bytes(plan)
    stand_in = {"sha256": hashlib.sha256(plan).hexdigest(), "library": "tensorrt 10.3.0"}
    path.write_text(json.dumps(json.loads(path.read_text()) | stand_in))
    fake_gpu.largest = (1, 128, 128, 3)
    assert_finds_as_recorded(stored, "models/model.engine", "model.onnx")
    assert json.loads(path.read_text())["checked_on"] == str(fake_gpu.gpu)


def test_a_latency_file_is_read_whole(run):
    saved = json.loads(Path("latency.json").read_text())
    status, out = run("bench compare latency.json --json --out compared")
    assert status == 0
    assert json.loads(out).items() >= saved.items()
    assert f"{saved['p50_ms']:.2f}" in Path("compared/latency.html").read_text()
