"""`eval` and `calibrate` on a table of manual counts, with the bundled model on drawn fields."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import wheatedge
from wheatedge import Detector, WheatedgeError
from wheatedge.bundled import locate
from wheatedge.cli.main import app
from wheatedge.data.load import load_boxes_or_counts
from wheatedge.data.synthetic import draw_field


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Five photos, counted by someone who accepts only the surest four fifths of the heads."""
    folder, rows = tmp_path_factory.mktemp("site"), []
    for seed in range(5):
        Image.fromarray(image := draw_field(768, 50, seed)[0]).save(folder / f"{seed}.png")
        rows.append(f"{seed}.png,{round(0.8 * len(Detector()(image)))}")
    (folder / "counts.csv").write_text("\n".join(["image,count", *rows]))
    return folder


def read(site, text):
    (site / "other.csv").write_text(text)
    return load_boxes_or_counts(site / "other.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image,count\n0.png,12\n1.png,0\n0.png,12\n2.png,",
        "Trial 7\n\nPlot;Photo;No. of heads\nA;0;12,0\n;;\nB;1.PNG;0\nC;2;NA",
        "image,count,heads_per_m2,country,manual count\n0.png,9,3.5,UK,12\n1.png,9,3.5,UK,0",
    ],
)
def test_a_table_is_read_as_people_write_it(site, text):
    assert [(s.path.name, s.heads) for s in read(site, text).samples] == [
        ("0.png", 12),
        ("1.png", 0),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,count\n0.png,1.200", "line 2.*whole number"),
        ("image,count\n0.png,-3", "whole number"),
        ("image,count\n0.png,3\n0,4", "line 3.*another count"),
        ("image,count 1,count 2\n0.png,3,4", "manual_count"),
        ("image,count\n", "no counts"),
        ("image,yield\n0.png,3", "boxes or its count"),
        ("image,count\nlost.png,3", "not found"),
    ],
)
def test_a_doubtful_table_is_refused(site, text, message):
    with pytest.raises(WheatedgeError, match=message):
        read(site, text)


def test_counts_are_never_trained_on_as_empty_photos(site):
    with pytest.raises(WheatedgeError, match="boxes"):
        wheatedge.load_dataset(site / "counts.csv")


def test_calibrating_needs_no_torch_and_removes_the_bias(site, tmp_path):
    table, out = site / "counts.csv", tmp_path / "mine.onnx"
    source = "import sys; sys.modules['torch'] = None; from wheatedge.cli.main import main; main()"
    command = [sys.executable, "-c", source, "calibrate", "bundled", table, "--out", out]
    assert "cross-validated" in subprocess.check_output(command, text=True)
    result = wheatedge.evaluate(out, table, against="bundled")
    counts = [len(Detector(out)(row["image"])) for row in result.by_image]
    errors = np.subtract(counts, [row["labelled"] for row in result.by_image])
    assert result.overall.count_mae == np.abs(errors).mean()
    assert abs(errors.mean()) < 1
    assert result[-1]["ap50"] is None
    assert result.against["count_bias"].mean < -3
    assert result.against["count_bias"].is_clear()


def test_sound_counts_and_a_lens_cap_change_nothing(site, tmp_path):
    Image.new("RGB", (768, 768)).save(site / "cap.png")
    rows = [f"{seed}.png,{len(Detector()(site / f'{seed}.png')) + seed - 1}" for seed in range(3)]
    data, said = read(site, "\n".join(["image,count", *rows, "cap.png,40"])), []
    result = wheatedge.calibrate("bundled", data, tmp_path / "m.onnx", say=said.append)
    assert Detector(tmp_path / "m.onnx").info == Detector(locate("bundled")).info
    assert result.before.images == 3
    assert any("cap.png" in note for note in said)


def test_a_test_split_is_not_calibrated_on_unasked(site, tmp_path):
    (site / "test.csv").write_text("image_name,BoxesString\n0.png,1 1 30 30")
    with pytest.raises(WheatedgeError, match="--split test"):
        wheatedge.calibrate("bundled", site / "test.csv", tmp_path / "m.onnx")


def test_the_command_prints_only_the_scores_that_counts_have(site):
    words = ["eval", "bundled", str(site / "counts.csv"), "--against", "bundled"]
    printed = CliRunner().invoke(app, words).stdout
    assert "+0.000 (+0.000 to +0.000)" in printed
    assert "AP50" not in printed
