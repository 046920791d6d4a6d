import csv
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch

from tests.export.faults import broken
from tests.export.models import SIZE, exported, fields, wheatedge
from wheatedge.errors import WheatedgeError
from wheatedge.export import trace
from wheatedge.export.export import export_model
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.agreement import EXACT, disagreement
from wheatedge.export.runtime.open import open_runtime
from wheatedge.inference.detector import Detector
from wheatedge.model.file import save_model, untrained_model


@pytest.mark.parametrize("preset", ["wh-detr-n", "wh-detr-l"])
def test_the_graph_is_what_tensorrt_and_its_users_are_promised(preset):
    model = onnx.load(exported(preset))
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 19)]
    (images,) = model.graph.input
    tensor = images.type.tensor_type
    assert (images.name, tensor.elem_type) == ("images", onnx.TensorProto.UINT8)
    assert [dim.dim_param or dim.dim_value for dim in tensor.shape.dim] == ["batch", SIZE, SIZE, 3]
    readers = {node.op_type for node in model.graph.node if "images" in node.input}
    assert readers - {"Shape"} == {"Cast"}
    assert [output.name for output in model.graph.output] == ["boxes_xyxy", "scores", "labels"]
    assert not {"NonMaxSuppression", "NonZero", "If"} & {node.op_type for node in model.graph.node}
    assert torch.__path__[0].encode() not in exported(preset).read_bytes()
    assert not open_runtime(exported(preset)).info.trained


def test_torch_and_onnx_files_give_the_same_outputs_at_any_batch(tmp_path):
    save_model(*untrained_model("wh-detr-n", SIZE), tmp_path / "m.safetensors")
    in_torch, in_onnx = open_runtime(tmp_path / "m.safetensors"), open_runtime(exported())
    for batch in (1, 5):
        actual = in_onnx.run(fields(batch))
        assert [output.dtype for output in actual] == [np.float32, np.float32, np.int32]
        assert disagreement(in_torch.run(fields(batch)), actual, EXACT) is None
    with pytest.raises(WheatedgeError, match="uint8 images of shape"):
        in_onnx.run(fields(1, 128))


def test_size_queries_and_depth_can_be_changed(tmp_path):
    network, info = untrained_model("wh-detr-n", SIZE)
    save_model(network, replace(info, source_scale=0.5), tmp_path / "m.safetensors")
    out = tmp_path / "m.onnx"
    export_model(tmp_path / "m.safetensors", out, size=128, queries=30, decoder_layers=1)
    runtime = open_runtime(out)
    assert (runtime.info.input_size, runtime.info.source_scale) == (128, 0.5)
    assert runtime.run(fields(1, 128)).boxes_xyxy.shape == (1, 30, 4)
    assert len(onnx.load(out).graph.node) < len(onnx.load(exported()).graph.node)


def test_an_export_that_differs_from_torch_is_refused(tmp_path, monkeypatch):
    wrong = onnx.load_from_string(broken(exported().read_bytes(), "shifted boxes"))
    monkeypatch.setattr(trace, "_to_onnx", lambda *_: wrong)
    with pytest.raises(WheatedgeError, match="differs from the torch model"):
        export_model("wh-detr-n", tmp_path / "m.onnx", size=SIZE)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def self_labelled(tmp_path_factory):
    """Fields labelled with the FP32 model's own best boxes, so that it scores well on them."""
    folder = tmp_path_factory.mktemp("fields")
    (folder / "images").mkdir()
    detector = Detector(exported(trained=True), scale=1)
    for split, images in (("train", fields(8)[:4]), ("val", fields(8)[4:])):
        rows = [["image_name", "BoxesString", "domain"]]
        for index, image in enumerate(images):
            cv2.imwrite(str(folder / f"images/{split}{index}.png"), image[..., ::-1])
            boxes = detector(image, threshold=0).boxes_xyxy[:20].round().astype(int)
            text = ";".join(" ".join(map(str, box)) for box in boxes)
            rows.append([f"{split}{index}.png", text, "drawn"])
        with (folder / f"competition_{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


def test_labels_measure_the_loss_but_do_not_choose_the_threshold(self_labelled, tmp_path):
    said = []
    out, source = tmp_path / "m.onnx", exported(trained=True)
    export_model(
        source, out, precision="fp16", calibrate=self_labelled, max_loss=1, say=said.append
    )
    assert any("On 4 val images: AP50" in line and "count error" in line for line in said)
    info = OnnxModel.load(out).info
    assert info.precision == "fp16"
    assert info.threshold == OnnxModel.load(source).info.threshold


def test_a_shallower_model_needs_photos_for_its_threshold(tmp_path, monkeypatch):
    network, info = untrained_model("wh-detr-n", SIZE)
    save_model(network, replace(info, trained=True), tmp_path / "m.safetensors")
    monkeypatch.setattr(trace, "trace", lambda *_: OnnxModel.load(exported(trained=True)))
    with pytest.raises(WheatedgeError, match="--calibrate"):
        export_model(tmp_path / "m.safetensors", tmp_path / "m.onnx", decoder_layers=1)


def test_too_great_a_loss_writes_nothing(self_labelled, tmp_path):
    # Random weights rank cells by noise, so INT8 finds other boxes.
    out = tmp_path / "m.onnx"
    with pytest.raises(WheatedgeError, match=r"AP50 fell by .* --max-loss"):
        export_model(exported(trained=True), out, precision="int8", calibrate=self_labelled)
    assert not out.exists()


def test_photos_without_labels_calibrate_and_say_what_was_not_measured(self_labelled, tmp_path):
    said = []
    options = {"precision": "int8", "calibrate": self_labelled / "images", "say": said.append}
    export_model(exported(trained=True), tmp_path / "m.onnx", **options)
    assert "accuracy was not measured" in said[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("missing.onnx", {}, "no model file"),
        ("wh-detr-x", {}, "neither a model file nor one of"),
        ("wh-detr-n", {"size": 500}, "multiple of 32"),
        ("wh-detr-n", {"precision": "fp8"}, "precision must be one of"),
        ({"trained": True}, {"precision": "int8"}, "--calibrate"),
        ({}, {"size": 320}, "are fixed"),
        ({"precision": "fp16"}, {"precision": "int8"}, "already fp16"),
    ],
)
def test_wrong_requests(tmp_path, model, options, message):
    model = exported(**model) if isinstance(model, dict) else model
    with pytest.raises(WheatedgeError, match=message):
        export_model(model, tmp_path / "m.onnx", **options)


def test_int8_that_was_calibrated_elsewhere_passes_through(tmp_path):
    source = exported(precision="int8", target="tensorrt", trained=True)
    export_model(source, tmp_path / "m.onnx", precision="int8", target="tensorrt")
    assert onnx.load(tmp_path / "m.onnx").graph == onnx.load(source).graph


@pytest.mark.parametrize("suffix", [".onnx", ".engine", ".safetensors", ".pt"])
@pytest.mark.parametrize("content", [b"", b"not a model", "cut"])
def test_a_wrong_file_is_named(tmp_path, suffix, content):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(exported().read_bytes()[:100_000] if content == "cut" else content)
    for use in (open_runtime, lambda path: export_model(path, tmp_path / "out.onnx")):
        with pytest.raises(WheatedgeError, match=path.name):
            use(path)


def test_the_command_overwrites_only_when_asked_and_never_its_source(tmp_path):
    out = tmp_path / "m.onnx"
    out.write_text("precious")
    refused = wheatedge("export", exported(), "--out", out)
    assert (refused.returncode, out.read_text()) == (1, "precious")
    assert refused.stderr.count("\n") == 1
    assert wheatedge("export", exported(), "--out", out, "--overwrite").returncode == 0
    with pytest.raises(WheatedgeError, match="the model itself"):
        export_model(out, out, precision="fp16", overwrite=True)
