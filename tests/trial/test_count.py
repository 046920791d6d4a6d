"""Photos counted by plot, from the field book to the tables and the report."""

import csv
from html.parser import HTMLParser

import pandas
import pytest
from PIL import Image
from typer.testing import CliRunner

import wheatedge
from tests.inference.blobs import draw_blobs
from tests.trial.fields import count
from tests.video.filming import Field, encode, needs
from wheatedge import WheatedgeError
from wheatedge.cli.main import app
from wheatedge.data.synthetic import draw_field

ROWS_IN_PHOTOS = {
    "1/a.png": 2,
    "1/b.png": 4,
    "101_1.png": 5,
    "007.png": 3,
    "1_101.png": 3,
    "x.png": 3,
}
BOOK = "Plot,row,col,genotype,note\n1,1,1,a,=1+1\n101,1,2,a,-1.5\n007,2,1,b,<b>$parts\n8,2,2,b,\n"


@pytest.fixture
def trial(tmp_path):
    (tmp_path / "trial/1").mkdir(parents=True)
    for seed, (name, rows) in enumerate(ROWS_IN_PHOTOS.items()):
        image = draw_blobs(256, 48 * rows + 8, seed=seed)[0]
        Image.fromarray(image).save(tmp_path / "trial" / name)
    Image.new("RGB", (256, 256), (1, 1, 1)).save(tmp_path / "trial/1/lens-cap.png")
    (tmp_path / "book.csv").write_text(BOOK)
    return tmp_path / "trial", tmp_path / "book.csv"


def test_each_plot_gets_its_own_photos_and_no_others(trial, tmp_path):
    result = count(*trial, by=["Genotype"], photo_area=0.05)
    with (tmp_path / "out/plots.csv").open() as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == (
        "plot,row,col,genotype,note,photos,count,area_m2,heads_per_m2,heads_per_m2_se,check"
    )
    assert [row[:1] + row[4:-1] for row in rows] == [
        ["1", "'=1+1", "2", "30", "0.1", "300.0", "100.0"],
        ["101", "-1.5", "1", "25", "0.05", "500.0", ""],
        ["007", "<b>$parts", "1", "15", "0.05", "300.0", ""],
        ["8", "", "0", "", "", "", ""],
    ]
    assert "no count: dark (1 of 3 photos)" in rows[0][-1] and "another plot" in rows[1][-1]
    assert [row[-1] for row in rows[2:]] == ["", "no photo"]
    means = (tmp_path / "out/means.csv").read_text().split()
    assert means == ["genotype,n,heads_per_m2,heads_per_m2_se", "a,2,400.0,100.0", "b,1,300.0,"]
    strays = {row["image"]: row["check"] for row in result if row["plot"] is None}
    assert strays == {"1_101.png": "fits several plots (1, 101)", "x.png": "fits no plot"}


@needs("ffmpeg")
def test_a_video_belongs_to_a_plot_as_a_photo_does(trial):
    field = Field()
    encode(trial[0] / "plot-8.mp4", field.along(), "-c:v", "libx264", "-preset", "veryfast")
    row = count(*trial, mm_per_pixel=1).plots[-1]
    assert (row["plot"], row["photos"], row["count"]) == ("8", 1, field.heads)
    assert row["area_m2"] == pytest.approx(0.32 * 1.12, rel=0.02)


def test_the_report_ties_each_plot_to_its_photos(trial, tmp_path):
    tags = []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes).get("data-plot")))

    count(*trial)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    Page().feed(page)
    assert [plot for tag, plot in tags if tag == "g"] == ["1", "101", "007", "8"]
    of_photos = sorted(plot or "" for tag, plot in tags if tag == "figure")
    assert of_photos == ["", "", "007", "1", "1", "1", "101"]
    assert "&lt;b&gt;$parts" in page


def test_no_table_outlives_its_run_and_the_book_is_never_replaced(trial, tmp_path):
    count(*trial, by=["genotype"])
    with pytest.raises(WheatedgeError, match="would replace"):
        count(trial[0], tmp_path / "out/plots.csv", overwrite=True)
    (tmp_path / "out/means.csv").write_text("my own work")
    count(trial[0], overwrite=True)
    assert not (tmp_path / "out/plots.csv").exists()
    assert (tmp_path / "out/means.csv").read_text() == "my own work"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("book.csv", {"by": ["variety"]}, "which has row, col, genotype, note"),
        ("book.csv", {"inset": 0.2}, "needs outlines"),
        ("other.csv", {}, "No photo belongs"),
        ("book.xls", {}, "neither a field book"),
        ("absent.csv", {}, "no file at"),
        ("plots.geojson", {}, "one mosaic, not 7 files"),
        (None, {"by": ["genotype"]}, "need --plots"),
    ],
)
def test_a_mistake_is_named_before_anything_is_counted(trial, tmp_path, name, options, message):
    for other in ("other.csv", "plots.geojson"):
        (tmp_path / other).write_text("plot\n555\n")
    with pytest.raises(WheatedgeError, match=message):
        count(trial[0], name and tmp_path / name, **options)
    assert not (tmp_path / "out").exists()


def test_the_command_and_python_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_field(256, 12, 0)[0]).save("plot-007.jpg")
    (tmp_path / "book.csv").write_text(BOOK)
    words = "count plot-007.jpg --plots book.csv --by genotype --by row --scale 1 --out out"
    assert "of 4 plots: no photo (3)" in CliRunner().invoke(app, words.split()).output
    result = wheatedge.count("plot-007.jpg", plots="book.csv", by=["genotype", "row"], scale=1)
    assert pandas.read_csv("out/plots.csv").photos.tolist() == [r["photos"] for r in result.plots]
    assert pandas.read_csv("out/means.csv").n.tolist() == [row["n"] for row in result.means]
