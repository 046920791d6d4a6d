"""`count` and `eval` from the command line, with the blob finder in place of a model file."""

import hashlib
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import wheatedge
from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import WheatedgeError
from wheatedge.cli.main import main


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
        "Running on the CPU, with a threshold of 0.5.\n15 heads in 1 photo: see one/report.html\n",
    )
    status, out = run("count photos --model blobs.onnx --out one")
    assert ("already exists" in status, out) == (True, "")
    (tmp_path / "photos/b.png").touch()
    status, _ = run("count photos --model blobs.onnx --out two --threshold 0.95")
    assert "1 of 2 photos could not be counted" in status
    assert (tmp_path / "two/counts.csv").read_text().splitlines()[1].startswith("a.png,0,")


def test_a_withheld_count_is_finished_and_the_folder_says_how_it_was_made(run, save_photo):
    save_photo("a.png"), save_photo("copy.jpg")
    Image.new("RGB", (256, 256)).save("photos/cap.png")
    status, out = run("count photos --model blobs.onnx --out one --mm-per-pixel 1 --labels yolo")
    assert status == 0
    assert out.splitlines()[-2:] == [
        "No count for 1 of 3 photos: dark (1).",
        "Check 1 of 3 photos: a duplicate (1).",
    ]
    table = pd.read_csv("one/counts.csv", index_col="image")
    assert table.loc["cap.png"].dropna().to_dict() == {"error": "dark"}
    assert table["check"].dropna().to_dict() == {"copy.jpg": "a duplicate (of a.png)"}
    assert {path.stem for path in Path("one/labels-yolo/images").iterdir()} == {"a", "copy"}
    assert not Path("one/unfinished.sqlite").exists()
    report = Path("one/report.html").read_text()
    assert re.findall('"name">(.*?)</span><em>(.*?)<', report) == [
        ("cap.png", "dark"),
        ("copy.jpg", "a duplicate (of a.png)"),
        ("a.png", ""),
    ]
    record = json.loads(Path("one/run.json").read_text())
    assert (record["model"], record["wheatedge"]) == ("blobs.onnx", wheatedge.__version__)
    assert record["model_sha256"] == hashlib.sha256(b"").hexdigest()
    assert record["options"].items() >= {"threshold": 0.5, "mm_per_pixel": 1}.items()


def test_python_gets_the_table_that_the_command_writes(run, save_photo, tmp_path):
    save_photo("a.png")
    (tmp_path / "photos/b.png").touch()
    run("count photos --model blobs.onnx --out one --photo-area 0.5")
    before = set(tmp_path.iterdir())
    table = pd.DataFrame(wheatedge.count("photos", model="blobs.onnx", photo_area=0.5))
    assert set(tmp_path.iterdir()) == before
    written = pd.read_csv("one/counts.csv")
    assert list(table) == list(written)
    filled = ["image", "count", "heads_per_m2", "scale", "error"]
    pd.testing.assert_frame_equal(table[filled], written[filled])
    with pytest.raises(WheatedgeError, match="out="):
        wheatedge.count("photos", annotate=True)


def test_transparent_pixels_are_not_ground(run, tmp_path):
    photo = Image.new("RGBA", (512, 152))
    photo.paste(Image.fromarray(draw_blobs(256, 152)[0]))
    photo.save("padded.png")
    (row,) = wheatedge.count("padded.png", model="blobs.onnx", mm_per_pixel=1, scale=0.5)
    assert (row["count"], row["heads_per_m2"]) == (15, round(15 / (0.256 * 0.152), 2))


def test_eval_scores_tiled_images_overall_and_by_domain(run, tmp_path, figures):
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
    dots = [each.get_offsets().tolist() for each in figures[0].axes[0].collections]
    assert dots == [[[8, 10]], [[190, 190]]]
    result = wheatedge.evaluate("blobs.onnx", "data")
    assert {"split": "test", **result.as_json()} == scores
    table = pd.DataFrame(result).set_index("domain")
    assert table["count_bias"].to_dict() == {"$sparse$": 2, "dense": 0, "overall": 1}
    images = pd.DataFrame(result.by_image).set_index("domain")
    assert images.loc["$sparse$", ["labelled", "count"]].tolist() == [8, 10]
    assert "--overwrite" in run("eval blobs.onnx data --plot counts.png")[0]
    lines = run("eval blobs.onnx data")[1].splitlines()
    assert lines[0] == "Split test, threshold 0.5, device cpu."
    assert lines[4].split()[:2] == ["overall", "2"]
    explained = {line.split(":")[0].strip() for line in lines[5:]}
    assert explained == set(lines[1].split()) - {"domain", "images", "precision", "recall"}
