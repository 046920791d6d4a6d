"""Mosaics counted by plot, against heads and areas that PROJ and shapely give."""

import shutil
import sqlite3
import sys
from dataclasses import replace

import numpy as np
import pandas
import pytest
import rasterio
import shapely

from tests.inference.blobs import BlobRuntime
from tests.trial.fields import HEADS, LOCAL, OUTLINES, count, to, write_mosaic, write_outlines
from wheatedge import WheatedgeError
from wheatedge.trial import layers, mosaic


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(mosaic, "_PIECE_SIDE", 400)
    monkeypatch.setattr(layers, "_PIECES_AT_ONCE", 3)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return write_mosaic(tmp_path_factory.mktemp("drawn") / "field.tif", tiled=True)


@pytest.fixture
def field(drawn, tmp_path):
    return shutil.copy(drawn, tmp_path / "field.tif")


@pytest.fixture
def outlines(tmp_path):
    return write_outlines(tmp_path / "plots.gpkg", genotype=["a", None], fid_=["x", "y"])


def assert_right(rows, inset=0):
    assert [row["plot"] for row in rows] == [*OUTLINES]
    for row, outline in zip(rows, OUTLINES.values(), strict=True):
        outline = outline.buffer(-inset)
        assert row["count"] == shapely.contains(outline, HEADS).sum()
        assert row["area_m2"] == pytest.approx(outline.area, rel=0.006)  # A row of pixels.
        assert row["check"] is row["heads_per_m2_se"] is None


@pytest.mark.parametrize(
    ("crs", "options", "name", "outlines_crs"),
    [
        ("EPSG:32618", {"compress": "jpeg", "blank": "mask"}, "p.geojson", "EPSG:4326"),
        ("EPSG:4326", {"blank": "nodata"}, "p.shp", "EPSG:2263"),
        ("EPSG:2263", {"dtype": "uint16", "nodata": 65535}, "p.gpkg", "EPSG:3857"),
        ("EPSG:3857", {"blank": "white", "interleave": "band"}, "p.gpkg", "EPSG:32618"),
    ],
    ids=["metres", "degrees", "feet", "web mercator"],
)
def test_counts_and_areas_are_true_in_any_coordinates(tmp_path, crs, options, name, outlines_crs):
    field = write_mosaic(tmp_path / "field.tif", crs, **options)
    assert_right(count(field, write_outlines(tmp_path / name, outlines_crs)).plots)
    opened = mosaic.Mosaic(field)
    square_metre = opened.on_ground(to(crs, shapely.box(0, 0, 1, 1)))
    assert opened.area_m2(square_metre.area) == pytest.approx(1, rel=1e-5)


def test_an_inset_and_a_zipped_folder(field, tmp_path):
    (tmp_path / "layout").mkdir()
    write_outlines(tmp_path / "layout/plots.shp")
    zipped = shutil.make_archive(tmp_path / "plots", "zip", tmp_path, "layout")
    assert_right(count(field, tmp_path / zipped, inset=0.05).plots, inset=0.05)


def read_layer(path, layer):
    """With SQLite alone, by the GeoPackage standard."""
    with sqlite3.connect(path) as database:
        table = pandas.read_sql(f"SELECT * FROM {layer}", database)
        query = "SELECT srs_id FROM gpkg_contents WHERE table_name = ?"
        (code,) = database.execute(query, [layer]).fetchone()
    shapes = [shapely.from_wkb(b[8 + 32 * bool(b[3] & 14) :]) for b in table.wheatedge_geom]
    return table, to(LOCAL, np.array(shapes), f"EPSG:{code}")


def test_the_results_lie_where_the_heads_and_plots_do(field, outlines, tmp_path):
    result = count(field, outlines, by=["genotype"], annotate=True)
    heads, points = read_layer(tmp_path / "out/heads.gpkg", "heads")
    assert len(heads) == result.counts["field.tif"] == sum(row["count"] for row in result.plots)
    assert shapely.distance(points, shapely.multipoints(HEADS)).max() < 0.0015
    assert shapely.contains([OUTLINES[plot] for plot in heads["plot"]], points).all()
    plots, shapes = read_layer(tmp_path / "out/heads.gpkg", "plots")
    assert shapely.hausdorff_distance(shapes, [*OUTLINES.values()]).max() < 1e-4
    written = pandas.read_csv(tmp_path / "out/plots.csv", dtype={"plot": str})
    for column in ("plot", "count", "heads_per_m2"):
        assert plots[column].tolist() == written[column].tolist()
    assert plots.genotype.isna().tolist() == [False, True]
    boxes = pandas.read_csv(tmp_path / "out/detections.csv")
    with rasterio.open(field) as dataset:
        red = dataset.read(1)
    assert (
        red[(boxes.y1 + boxes.y2).astype(int) // 2, (boxes.x1 + boxes.x2).astype(int) // 2] > 200
    ).all()
    assert len([*tmp_path.glob("out/annotated/*.jpg")]) == 4


@pytest.mark.parametrize("blank", ["alpha", "nodata", "mask", "white"])
def test_plots_off_the_mosaic_or_on_each_other_are_marked(tmp_path, blank):
    shapes = {
        "half": shapely.box(0.325, -0.125, 0.475, 0.125),
        "blank": shapely.box(0.42, 0.2, 0.47, 0.3),
        "far": shapely.box(5, 5, 6, 6),
        "a": shapely.box(-0.2, 0, 0, 0.2),
        "b": shapely.box(-0.1, 0, 0.1, 0.2),
    }
    field = write_mosaic(tmp_path / "field.tif", blank=blank)
    half, *rows = count(field, write_outlines(tmp_path / "p.gpkg", outlines=shapes)).plots
    assert half["area_m2"] == pytest.approx(0.075 * 0.25, rel=0.01)
    assert half["check"] == "partly off the mosaic (50% is on it)"
    assert [row["count"] for row in rows[:2]] == [None, None]
    checks = ["off the mosaic"] * 2 + ["overlaps another plot (b)", "overlaps another plot (a)"]
    assert [row["check"] for row in rows] == checks


def test_without_plots_a_mosaic_is_one_row_with_its_density(field, tmp_path):
    (row,) = count(field)
    heads = shapely.contains(shapely.box(-1, -1, 0.4, 0.45), HEADS).sum()
    # Heads that the blank cuts in two may count or not.
    assert heads <= row["count"] <= heads + 25
    assert row["count"] / row["heads_per_m2"] == pytest.approx(0.9 * 0.95, rel=0.02)
    assert len(read_layer(tmp_path / "out/heads.gpkg", "heads")[0]) == row["count"]
    assert not (tmp_path / "out/plots.csv").exists()


def test_a_folder_may_have_any_name(drawn, tmp_path):
    (tmp_path / "é #1!").mkdir()
    count(shutil.copy(drawn, tmp_path / "é #1!/field.tif"))
    assert len(read_layer(tmp_path / "é #1!/out/heads.gpkg", "heads")[0]) > 300


def test_without_the_extra_a_geotiff_is_a_photo(field, outlines, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    for name in ("mosaic", "layers"):
        monkeypatch.delitem(sys.modules, f"wheatedge.trial.{name}")
    with pytest.raises(WheatedgeError, match=r"\[geo\]"):
        count(field, outlines)
    (row,) = count(field)
    assert row["count"] and row["heads_per_m2"] is None


def test_a_coarse_mosaic_gets_no_count(drawn, outlines, tmp_path):
    (tmp_path / "clips").mkdir()
    coarse = write_mosaic(tmp_path / "clips/007.tif", side=200)
    for plots in (outlines, None):
        with pytest.raises(WheatedgeError, match=r"covers 5\.\d+ mm, and counting needs 1\.\d+ mm"):
            count(coarse, plots)
    shutil.copy(drawn, tmp_path / "clips/101.tif")
    (tmp_path / "book.csv").write_text("plot\n007\n101\n")
    result = count(tmp_path / "clips", tmp_path / "book.csv")
    assert "too coarse" in result.failures["007.tif"]
    assert [row["heads_per_m2"] for row in result.plots] == [None, result[1]["heads_per_m2"]]
    assert [row["photos"] for row in result.plots] == [0, 1]


def test_a_rather_coarse_mosaic_is_marked(field, outlines):
    runtime = BlobRuntime()
    runtime.info = replace(runtime.info, source_scale=0.2)  # As if it had learnt on finer pixels.
    assert all("coarse" in row["check"] for row in count(field, outlines, runtime=runtime).plots)


@pytest.mark.parametrize(("inset", "resumed"), [(0, 3), (0.05, 0)])
def test_a_run_resumes_unless_its_ground_changed(field, outlines, inset, resumed):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count(field, outlines, progress=interrupt)
    result = count(field, outlines, inset=inset)
    assert result.resumed == resumed
    assert_right(result.plots, inset)


def test_only_ground_under_the_plots_is_read_and_damage_there_is_named(tmp_path):
    field = write_mosaic(tmp_path / "field.tif", compress="deflate", blockysize=16)
    field.write_bytes(field.read_bytes()[: field.stat().st_size * 2 // 3])
    shapes = {"north": shapely.box(0, 0.2, 0.2, 0.4), "south": shapely.box(0, -0.4, 0.2, -0.2)}
    runtime = BlobRuntime()
    result = count(field, write_outlines(tmp_path / "p.gpkg", outlines=shapes), runtime=runtime)
    assert [row["check"] for row in result.plots] == [None, "no count: failed"]
    assert "cannot be read" in result.failures["field.tif"]


def test_faulty_outlines_are_refused(field, tmp_path):
    def refused(path, message, **options):
        with pytest.raises(WheatedgeError, match=message):
            count(field, path, **options)

    far = {"1": shapely.box(50, 50, 51, 51)}
    refused(write_outlines(tmp_path / "far.gpkg", outlines=far), "No plot of .* lies on")
    refused(write_outlines(tmp_path / "twice.gpkg", Plot_ID=["1", "1"]), "plot 1 has two outlines")
    good = write_outlines(tmp_path / "good.gpkg", layer="one")
    refused(good, "leaves nothing", inset=20)
    refused(good, "--inset must", inset=-1)
    refused(good, "--labels", labels="yolo")
    refused(write_outlines(good, layer="two"), "one layer of polygons.* has one, two")
    write_outlines(tmp_path / "bare.shp").with_suffix(".prj").unlink()
    refused(tmp_path / "bare.shp", "no coordinate system")
    metres = write_outlines(tmp_path / "metres.geojson", "EPSG:32618")
    metres.write_text(metres.read_text().replace('"crs"', '"lost"'))
    refused(metres, "do not fit its coordinate system")
    for name in ("junk.gpkg", "junk.zip"):
        (tmp_path / name).write_text("junk")
        refused(tmp_path / name, "cannot be read as outlines")
    assert not (tmp_path / "out").exists()
