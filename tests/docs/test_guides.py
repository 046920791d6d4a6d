"""The README, the guides and the demo, run as they are written, on tiny drawn fields.

Each page runs from top to bottom in a fresh folder that holds the names that the guides use.
A block is left out only if the page has `<!-- not run: REASON -->` above it.
"""

import csv
from itertools import pairwise
from pathlib import Path

import cv2
import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.docs.pages import GUIDES, ROOT, arguments, blocks, lines, name_of
from tests.trial.fields import write_mosaic, write_outlines
from wheatedge.cli.main import app
from wheatedge.data.synthetic import draw_field, write_synthetic_dataset
from wheatedge.training import train as training
from wheatedge.video.file import open_capture

LABELLED_SETS = {
    "labelled": (2, 1, 1),
    "corrected": (2, 1, 0),
    "held-out": (1, 1, 0),
    "other-site": (2, 1, 0),
}
"""The numbers of train, val and test images."""
HEADS_IN_PHOTOS = {"photos/plot-17.jpg": 12, "sample/plot-3.jpg": 12, "no-wheat/leaves.jpg": 0}
SIDE = 128
SHORT_RUN = {"minutes": None, "epochs": 1, "size": SIDE, "pretrained": False}


@pytest.fixture(autouse=True)
def prepared_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / ".cache"))
    for seed, (name, images) in enumerate(LABELLED_SETS.items()):
        write_synthetic_dataset(name, *images, size=SIDE, seed=seed)
    for seed, (name, heads) in enumerate(HEADS_IN_PHOTOS.items()):
        Path(name).parent.mkdir()
        Image.fromarray(draw_field(2 * SIDE, heads, seed)[0]).save(name)
    Path("manual.csv").write_text("image,count\nplot-17.jpg,12\nplot-3.jpg,12\n")
    Path("fieldbook.csv").write_text("plot,genotype\n17,Apache\n18,Bologna\n")
    write_mosaic("field.tif")
    write_outlines("plots.gpkg")
    field = draw_field(2 * SIDE, 12, 0)[0][..., ::-1]
    open_capture("walk.mp4")  # FFmpeg takes its log level from whoever first uses it.
    video = cv2.VideoWriter("walk.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, (2 * SIDE, SIDE))
    for top in range(0, SIDE, 16):
        video.write(field[top : top + SIDE])
    video.release()


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    """One small epoch, with nothing to download."""
    resolve_run = training.resolve_run

    def shortened(*given, **options):
        resolve_run(*given, **options)  # The options must also be valid as they are written.
        return resolve_run(*given, **options | SHORT_RUN)

    monkeypatch.setattr(training, "resolve_run", shortened)


def run(words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{words}\n{result.output}"
    for option, value in pairwise(words):
        assert option not in ("--out", "--plot") or Path(value).exists(), words


def follow(page):
    """Run the page's blocks, and return the names that its Python left behind."""
    names = {}
    for block in filter(lambda block: block.is_run, blocks(page)):
        if block.language == "python":
            exec(compile(block.text, f"a block of {name_of(page)}", "exec"), names)
            continue
        for line in lines(block):
            assert line.startswith("wheatedge "), f"Mark the block of {line!r} as not run."
            run(arguments(line))
    return names


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_works_as_written(page):
    assert any(block.is_run for block in blocks(page))
    names = follow(page)
    if page == ROOT / "docs/guides/use-the-loader.md":
        assert all(loss.isfinite() for loss in names["losses"].values())
        assert names["losses"]["bbox_regression"] > 0 and names["optimiser"].state


def test_the_demo_goes_from_labels_to_counts():
    run(["demo", "labelled/", "--out", "demo"])
    for name in ("augmented.jpg", "train/model.safetensors", "model.onnx", "counts/report.html"):
        assert Path("demo", name).stat().st_size
    with Path("demo/counts/counts.csv").open() as file:
        assert [row["count"].isdigit() for row in csv.DictReader(file)] == [True]
