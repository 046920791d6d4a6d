"""The model in the package, under its name in every place that takes a model."""

import json

import pytest
from typer.testing import CliRunner

import wheatedge
from wheatedge.bundled import locate
from wheatedge.cli.main import app
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.model.file import load_model


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_its_two_files_are_small_and_describe_one_model():
    files = [locate("bundled", suffix) for suffix in (".onnx", ".safetensors")]
    assert sum(file.stat().st_size for file in files) < 15e6
    assert wheatedge.Detector().info.to_json() == load_model("bundled")[1].to_json()


def test_it_counts_real_wheat_alike_in_torch_and_onnx(real_data):
    onnx, torch = (
        json.loads(run("eval", model, real_data / "gwhd", "--split", "val", "--json"))
        for model in ("bundled", locate("bundled", ".safetensors"))
    )
    assert onnx["ap50"] > 0.83
    assert onnx["ap50"] == pytest.approx(torch["ap50"], abs=0.002)


def test_it_is_exported_and_built_by_name(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    run("export", "bundled", "--precision", "fp16", "--out", tmp_path / "half.onnx")
    run("build", "bundled", "--out", tmp_path / "model.engine")
    assert wheatedge.Detector(tmp_path / "half.onnx").info.precision == "fp16"
    assert (tmp_path / "model.engine").stat().st_size > 1e6


def test_it_is_fine_tuned_by_name(tmp_path):
    data = write_synthetic_dataset(tmp_path / "data", 6, 2, 1)
    run("train", data, "--model", "bundled", "--epochs", 1, "--out", tmp_path / "run")
    tuned = load_model(tmp_path / "run/model.safetensors")[0]
    start = load_model("bundled")[0]
    assert 0 < (tuned.dense.score.weight - start.dense.score.weight).abs().max() < 0.01
