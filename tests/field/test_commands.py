"""`count` and `eval` from the command line, with the blob finder in place of a model file."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import Dataset, Detector, WheatedgeError
from wheatedge.cli.main import main
from wheatedge.data.dataset import Sample
from wheatedge.evaluation.scoring import evaluate_detector as evaluate


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blobs.onnx").touch()
    monkeypatch.setattr("wheatedge.inference.detector.open_runtime", lambda *_, **__: BlobRuntime())

    def run(command):
        monkeypatch.setattr("sys.argv", ["wheatedge", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


def test_the_exit_status_shows_a_failed_photo(run, save_photo, tmp_path):
    save_photo("a.png")
    assert run("count photos --model blobs.onnx --out one") == (
        0,
        "15 heads in 1 photo: see one/report.html\n",
    )
    (tmp_path / "photos/b.png").touch()
    status, _ = run("count photos --model blobs.onnx --out two --threshold 0.95")
    assert "1 of 2 photos could not be counted" in status
    assert (tmp_path / "two/counts.csv").read_text().splitlines()[1].startswith("a.png,0,")


def test_eval_scores_tiled_images_overall_and_by_domain(run, tmp_path):
    (tmp_path / "data/images").mkdir(parents=True)
    lines = ["image_name,BoxesString,domain"]
    # The first has 190 blobs; the second has 10, of which two are not labelled.
    for name, size, skipped in (("dense", (912, 480), 0), ("$sparse$", (256, 100), 2)):
        image, boxes = draw_blobs(*size)
        Image.fromarray(image).save(tmp_path / f"data/images/{name}.png")
        text = ";".join(" ".join(map(str, box)) for box in boxes[skipped:].astype(int))
        lines.append(f"{name}.png,{text},{name}")
    (tmp_path / "data/competition_test.csv").write_text("\n".join(lines))

    status, out = run("eval blobs.onnx data --split test --json --plot counts.png")
    scores = json.loads(out)
    assert status == 0
    assert (scores["count_mae"], scores["count_bias"], scores["recall"]) == (1, 1, 1)
    assert (scores["ada"], scores["precision"]) == pytest.approx((0.9, 0.99))
    assert (scores["by_domain"]["dense"]["boxes"], scores["by_domain"]["dense"]["ap50"]) == (190, 1)
    assert 0.5 < scores["ap"] <= scores["ap50"]
    with Image.open(tmp_path / "counts.png") as plot:
        assert plot.width > 500
    assert "--overwrite" in run("eval blobs.onnx data --plot counts.png")[0]
    lines = run("eval blobs.onnx data")[1].splitlines()
    assert lines[0] == "Split test, threshold 0.5, device cpu."
    assert lines[4].split()[:2] == ["overall", "2"]
    explained = {line.split(":")[0].strip() for line in lines[5:]}
    assert explained == set(lines[1].split()) - {"domain", "images", "precision", "recall"}


def test_eval_matches_classes_by_name(save_photo, tmp_path):
    boxes = save_photo("a.png")
    runtime = BlobRuntime()
    runtime.info = replace(runtime.info, class_names=("blob", "weed"))
    sample = Sample(tmp_path / "photos/a.png", boxes, np.ones(len(boxes), np.int64))
    assert evaluate(Detector(runtime), Dataset((sample,), ("weed", "blob"))).overall.ap50 == 1
    with pytest.raises(WheatedgeError, match="class stone"):
        evaluate(Detector(runtime), Dataset((sample,), ("blob", "stone")))
