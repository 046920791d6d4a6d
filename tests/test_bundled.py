"""The model in the package, under its name in every place that takes a model."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import wheatedge
from wheatedge.bundled import locate, locate_for
from wheatedge.cli.main import app
from wheatedge.data.images import read_image
from wheatedge.data.synthetic import draw_field, write_synthetic_dataset
from wheatedge.export.precision import convert
from wheatedge.export.runtime.open import open_runtime
from wheatedge.export.source import load_source
from wheatedge.files import checksum
from wheatedge.model.activation import heat_map
from wheatedge.model.file import load_model


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_its_files_are_small_and_describe_one_model():
    assert sum(file.stat().st_size for file in locate("bundled").parent.glob("model.*")) < 15e6
    info, on_cpu = load_model("bundled")[1], wheatedge.Detector(device="cpu").info
    assert wheatedge.Detector(locate("bundled")).info.to_json() == info.to_json()
    assert on_cpu.threshold == pytest.approx(info.threshold, abs=0.02)
    assert replace(on_cpu, precision="fp32", threshold=info.threshold).to_json() == info.to_json()


def test_a_cpu_counts_in_int8_and_the_record_names_that_file(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), draw_field(256, 5, seed=0)[0])
    wheatedge.count(tmp_path / "a.png", tmp_path / "out", device="cpu")
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert (record["model"], record["precision"]) == ("bundled", "int8")
    assert record["model_sha256"] == checksum(locate("bundled", ".int8.onnx"))
    assert locate_for("bundled", "cuda") == locate("bundled")


def test_its_boxes_do_not_depend_on_threads():
    image = draw_field(768, 40, seed=0)[0][None]
    alone, shared = (open_runtime("bundled", threads, "cpu").run(image) for threads in (1, 3))
    np.testing.assert_equal(alone, shared)


def test_it_counts_real_wheat_alike_in_torch_and_onnx(real_data):
    onnx, in_torch = (
        json.loads(run("eval", model, real_data / "gwhd", "--split", "val", "--json"))
        for model in ("bundled", locate("bundled", ".safetensors"))
    )
    assert onnx["ap50"] > 0.91
    assert onnx["ap50"] == pytest.approx(in_torch["ap50"], abs=0.004)


def test_it_is_exported_and_built_by_name(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    run("export", "bundled", "--precision", "fp16", "--out", tmp_path / "half.onnx")
    run("build", "bundled", "--out", tmp_path / "model.engine")
    assert wheatedge.Detector(tmp_path / "half.onnx").info.precision == "fp16"
    assert (tmp_path / "model.engine").stat().st_size > 1e6


def test_its_one_decoder_layer_runs_in_int8():
    converted = convert(load_source("bundled").model, "int8", "cpu", None)
    image, boxes = draw_field(768, 40, seed=0)
    found = wheatedge.Detector(converted.open(), scale=1)(image)
    assert abs(len(found) - len(wheatedge.Detector(scale=1)(image))) <= 0.1 * len(boxes)


def test_it_is_fine_tuned_by_name(tmp_path):
    data = write_synthetic_dataset(tmp_path / "data", 6, 2, 1)
    run("train", data, "--model", "bundled", "--epochs", 1, "--out", tmp_path / "run")
    tuned = load_model(tmp_path / "run/model.safetensors")[0]
    start = load_model("bundled")[0]
    assert (tuned.dense.score.weight - start.dense.score.weight).abs().max() < 0.01
    settings = json.loads((tmp_path / "run/settings.json").read_text())["settings"]
    assert (settings["size"], settings["learning_rate"]) == (768, pytest.approx(0.0004))


def test_its_heat_lies_on_the_heads(real_data):
    sample = wheatedge.load_dataset(real_data / "gwhd").split("test").samples[0]
    network, info = load_model("bundled")
    image = cv2.resize(
        read_image(sample.path), (info.input_size,) * 2, interpolation=cv2.INTER_AREA
    )
    heat = heat_map(network, torch.from_numpy(image), info.threshold).numpy()
    on_heads = np.zeros(heat.shape, bool)
    for left, top, right, bottom in (sample.boxes_xyxy * info.source_scale / 8).round().astype(int):
        on_heads[top:bottom, left:right] = True
    assert heat[on_heads].mean() > 2 * heat[~on_heads].mean()


def test_eval_draws_its_confusion_matrix_and_heat_maps(tmp_path):
    data = write_synthetic_dataset(tmp_path / "data", 1, 1, 2)
    run(
        "eval",
        "bundled",
        data,
        "--confusion",
        tmp_path / "c.svg",
        "--heat-maps",
        tmp_path / "h.jpg",
    )
    assert "background" in (tmp_path / "c.svg").read_text()
    assert read_image(tmp_path / "h.jpg").shape == (896, 896, 3)
