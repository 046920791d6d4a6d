import os
import weakref
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from tests.field.counting import count, rows
from tests.inference.blobs import SOIL, BlobRuntime
from wheatedge import Detector, WheatedgeError, load_dataset
from wheatedge.data.images import read_pixels
from wheatedge.field.journal import JOURNAL_NAME, Journal
from wheatedge.field.photos import find_photos


def test_every_kind_of_photo_is_counted_under_its_own_name(tmp_path, save_photo):
    save_photo("east/a.JPG", 1)
    save_photo("west/a.JPG", 2)
    save_photo("west/a.png", 3, "RGBA")
    save_photo("blé, 2.tiff", 4, "L")
    save_photo("c.WebP", 5)
    save_photo("bare.png", 0)
    (tmp_path / "photos/._c.WebP").write_text("a resource fork")
    (tmp_path / "photos/d.XCF").write_text("another format")
    count(tmp_path, annotate=True)
    expected = {
        "east/a.JPG": 5,
        "west/a.JPG": 10,
        "west/a.png": 15,
        "blé, 2.tiff": 20,
        "c.WebP": 25,
    }
    assert {row["image"]: int(row["count"]) for row in rows(tmp_path)} == {
        **expected,
        "bare.png": 0,
    }
    assert list(rows(tmp_path)[0])[:2] == ["image", "count"]
    (note,) = find_photos([tmp_path / "photos"]).notes
    assert note.startswith("Left out .xcf files: 1 ")
    assert len(list((tmp_path / "out/annotated").glob("*.jpg"))) == 6


def test_detections_are_listed_in_the_photos_pixels(tmp_path, save_photo):
    boxes = save_photo("a.png")
    count(tmp_path)
    listed = rows(tmp_path, "detections.csv")
    assert ",".join(listed[0]) == "image,x1,y1,x2,y2,score,label"
    assert {(row["image"], row["label"]) for row in listed} == {("a.png", "blob")}
    found = np.array([list(row.values())[1:5] for row in listed], float)
    assert np.abs(found[:, None] - boxes).max(axis=2).min(axis=0).max() <= 2


def test_a_photo_named_twice_or_through_a_looping_link_is_counted_once(tmp_path, save_photo):
    save_photo("a.png")
    (tmp_path / "photos/loop").symlink_to(tmp_path / "photos")
    assert count(tmp_path, tmp_path / "photos", tmp_path / "photos/a.png").counts == {"a.png": 15}


def test_our_own_pictures_are_not_counted_by_a_later_run(tmp_path, save_photo):
    save_photo("a.png")
    count(tmp_path, tmp_path, annotate=True, labels="yolo")
    assert count(tmp_path, tmp_path, overwrite=True).counts == {"photos/a.png": 15}


def test_a_bad_photo_gets_a_reason_and_no_count_and_the_rest_go_on(tmp_path, save_photo):
    for name in ("cut.jpg", "good.jpg"):
        save_photo(name)
    cut = tmp_path / "photos/cut.jpg"
    cut.write_bytes(cut.read_bytes()[:-1500])
    (tmp_path / "photos/empty.png").touch()
    (tmp_path / "photos/gone.png").symlink_to("nowhere")
    assert set(count(tmp_path).failures) == {"cut.jpg", "empty.png", "gone.png"}
    for row in rows(tmp_path):
        assert (row["count"], bool(row["error"])) == (
            ("15", False) if "good" in row["image"] else ("", True)
        )
    assert {row["image"] for row in rows(tmp_path, "detections.csv")} == {"good.jpg"}


def test_names_stay_text_in_a_spreadsheet_and_still_open_the_photo(tmp_path, save_photo):
    for name in ("=1+1.png", "@a.png", "-b.png"):
        save_photo(name)
    (tmp_path / "photos/+bad.png").touch()
    count(tmp_path)
    for row in rows(tmp_path) + rows(tmp_path, "detections.csv"):
        assert not any(cell.startswith(tuple("=+-@")) for cell in row.values())
        assert (tmp_path / "photos" / row["image"]).exists()


def test_a_name_that_is_not_utf8_is_spelt_out(tmp_path, save_photo):
    save_photo(os.fsdecode(b"bl\xe9.png"))
    assert count(tmp_path, annotate=True, labels="coco").counts == {r"bl\xe9.png": 15}


@pytest.mark.parametrize(
    ("options", "density"),
    [({}, ""), ({"photo_area": 0.25}, "60.0"), ({"mm_per_pixel": 1}, "385.49")],
)
def test_density_comes_only_from_the_users_figures(tmp_path, save_photo, options, density):
    save_photo("a.png")  # 15 blobs on 256 x 152 pixels.
    count(tmp_path, **options)
    assert rows(tmp_path)[0]["heads_per_m2"] == density


def test_time_and_place_are_read_where_they_make_sense(tmp_path, save_photo):
    def exif(clock, seconds):
        tags = Image.Exif()
        tags[IFD.Exif] = {Base.DateTimeOriginal: clock, Base.OffsetTimeOriginal: "-03:00"}
        tags[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "S",
            GPS.GPSLatitude: (34, 30, seconds),
            GPS.GPSLongitudeRef: "W",
            GPS.GPSLongitude: (58, 15, 0),
        }
        return tags

    save_photo("fix.jpg", exif=exif("2024:11:20 09:30:05", 36))
    save_photo("no fix.jpg", exif=exif("0000:00:00 00:00:00", IFDRational(0, 0)))
    count(tmp_path)
    assert [
        (row["count"], row["taken"], row["latitude"], row["longitude"]) for row in rows(tmp_path)
    ] == [
        ("15", "2024-11-20T09:30:05-03:00", "-34.51", "-58.25"),
        ("15", "", "", ""),
    ]


def test_an_interrupted_run_resumes_and_recounts_only_what_changed(tmp_path, save_photo):
    for index in range(6):
        save_photo(f"{index}.png", rows=2)
    with pytest.raises(KeyboardInterrupt):
        count(tmp_path, stop_at=4)
    assert not (tmp_path / "out/counts.csv").exists()
    with pytest.raises(WheatedgeError, match="unfinished run"):
        count(tmp_path, detector=Detector(BlobRuntime(), threshold=0.2))
    save_photo("0.png", rows=4)
    detector = Detector(BlobRuntime())
    summary = count(tmp_path, detector=detector)
    assert (summary.resumed, len(detector.runtime.inputs)) == (3, 3)
    assert list(summary.counts.values()) == [20, 10, 10, 10, 10, 10]

    resumed = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    count(tmp_path, overwrite=True)
    assert resumed == {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert set(resumed) == {
        "counts.csv",
        "detections.csv",
        "report.html",
        "run.json",
        ".wheatedge-written",
    }


def test_two_runs_cannot_share_a_folder(tmp_path, save_photo):
    save_photo("a.png")
    (tmp_path / "out").mkdir()
    with (
        closing(Journal(tmp_path / "out" / JOURNAL_NAME, {}, overwrite=False)),
        pytest.raises(WheatedgeError, match="another count"),
    ):
        count(tmp_path, overwrite=True)


def test_finished_results_and_the_users_own_folders_are_kept(tmp_path, save_photo):
    save_photo("a.png")
    count(tmp_path)
    with pytest.raises(WheatedgeError, match="--overwrite"):
        count(tmp_path)
    (tmp_path / "out/labels-yolo").mkdir()
    (tmp_path / "out/labels-yolo/mine.txt").touch()
    with pytest.raises(WheatedgeError, match="files of yours"):
        count(tmp_path, overwrite=True, labels="yolo")


def test_an_untrained_model_and_missing_photos_are_refused(tmp_path, save_photo):
    with pytest.raises(WheatedgeError, match="no photo or folder"):
        count(tmp_path)
    with pytest.raises(WheatedgeError, match="no JPEG"):
        count(tmp_path, tmp_path)
    save_photo("a.png")
    with pytest.raises(WheatedgeError, match="random weights"):
        count(tmp_path, detector=Detector(BlobRuntime(trained=False)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("layout", ["coco", "yolo"])
def test_labels_read_back_as_a_dataset(tmp_path, save_photo, layout):
    names = ["a.jpg", "a.png", "images/labels/A.png", "bare.png"]
    boxes = [save_photo(name, rows) for name, rows in zip(names, (1, 2, 3, 0), strict=True)]
    turned = Image.Exif()
    turned[Base.Orientation] = 6
    with Image.open(tmp_path / "photos/a.jpg") as image:
        image.rotate(90, expand=True).save(tmp_path / "photos/a.jpg", exif=turned, quality=95)
    count(tmp_path, labels=layout)
    dataset = load_dataset(tmp_path / f"out/labels-{layout}")
    assert dataset.class_names == ("blob",)
    samples = sorted(dataset.samples, key=lambda sample: len(sample.labels))
    assert [len(sample.labels) for sample in samples] == [0, 5, 10, 15]
    for sample, truth in zip(samples[1:], boxes, strict=False):
        assert np.abs(sample.boxes_xyxy[:, None] - truth).max(axis=2).min(axis=0).max() <= 2


def test_ultralytics_accepts_our_yolo_set_with_val_apart(tmp_path, save_photo, monkeypatch):
    utils = pytest.importorskip("ultralytics.data.utils")
    from ultralytics.data.dataset import YOLODataset

    monkeypatch.setattr(utils, "check_font", lambda *_: None)  # It would download one.
    for name, lines in {"a.png": 1, "b.jfif": 2, "c.jpg": 3}.items():
        save_photo(name, lines)
    count(tmp_path, labels="yolo")
    data = utils.check_det_dataset(tmp_path / "out/labels-yolo/data.yaml", autodownload=False)
    train, val = (YOLODataset(data[split], data=data).labels for split in ("train", "val"))
    assert val and sorted(len(image["cls"]) for image in train + val) == [5, 10, 15]


@pytest.mark.parametrize("layout", ["yolo", "coco"])
def test_a_photo_deleted_after_its_count_is_left_out_of_the_labels(
    tmp_path, save_photo, caplog, layout
):
    save_photo("a.png", 1)
    save_photo("b.png", 2)

    def delete_at_the_end(done, total):
        if done == total:
            (tmp_path / "photos/a.png").unlink()

    result = count(tmp_path, labels=layout, progress=delete_at_the_end)
    assert result.counts == {"a.png": 5, "b.png": 10}
    samples = load_dataset(tmp_path / f"out/labels-{layout}").samples
    assert {(sample.path.name, len(sample.labels)) for sample in samples} == {("b.png", 10)}
    assert "such as a.png, are left out" in caplog.text


def test_the_reference_reader_accepts_our_coco_file(tmp_path, save_photo):
    from pycocotools.coco import COCO

    save_photo("a.png")
    count(tmp_path, labels="coco")
    coco = COCO(tmp_path / "out/labels-coco/annotations.json")
    assert len(coco.getAnnIds(imgIds=[1], catIds=[1])) == 15


def test_photos_counted_at_once_give_the_same_files_as_one_at_a_time(tmp_path, save_photo):
    for index in range(12):
        save_photo(f"{index}.png", rows=1 + index * 5 % 12)
    count(tmp_path)
    in_turn = rows(tmp_path, "detections.csv")
    runtime = BlobRuntime()
    runtime.concurrency = 4
    count(tmp_path, detector=Detector(runtime), overwrite=True)
    assert rows(tmp_path, "detections.csv") == in_turn


def test_after_failures_only_those_photos_are_counted_again(tmp_path, save_photo):
    save_photo("a.png")
    (tmp_path / "photos/b.png").touch()
    count(tmp_path)
    save_photo("b.png")
    with pytest.raises(WheatedgeError, match="--overwrite"):  # It would lose a's count.
        count(tmp_path, tmp_path / "photos/b.png")
    summary = count(tmp_path)
    assert (summary.resumed, summary.counts) == (1, {"a.png": 15, "b.png": 15})


def test_another_photo_of_the_same_name_size_and_time_is_counted_for_itself(tmp_path, save_photo):
    for folder, covered in (("north", 0), ("south", 48)):
        for name in ("a.bmp", "b.bmp"):
            save_photo(f"{folder}/{name}")
            with Image.open(path := tmp_path / "photos" / folder / name) as image:
                image.paste(SOIL, (0, 0, 256, covered))
                image.save(path)
            os.utime(path, (0, 0))
    with pytest.raises(KeyboardInterrupt):
        count(tmp_path, tmp_path / "photos/north", stop_at=1)
    assert count(tmp_path, tmp_path / "photos/south").counts == {"a.bmp": 10, "b.bmp": 10}


def test_no_photos_fault_ends_the_run(tmp_path, save_photo, monkeypatch):
    def read(path):
        return np.empty(2**60, np.uint8) if path.name == "huge.png" else read_pixels(path)

    monkeypatch.setattr("wheatedge.field.one_photo.read_pixels", read)
    long_name = "麦" * 83 + ".png"
    save_photo("huge.png"), save_photo(long_name)
    os.mkfifo(tmp_path / "photos/pipe.jpg")
    result = count(tmp_path, annotate=True, labels="yolo")
    assert result.counts == {long_name: 15}
    assert "MemoryError" in result.failures["huge.png"]
    assert "pipes and devices: 1" in find_photos([tmp_path / "photos"]).notes[0]


@pytest.mark.parametrize(
    "options", [{"mm_per_pixel": 0.0003}, {"photo_area": 0}, {"photo_area": np.nan}]
)
def test_impossible_figures_are_refused(tmp_path, save_photo, options):
    save_photo("a.png")
    with pytest.raises(WheatedgeError, match="must be from"):
        count(tmp_path, **options)


def test_more_cores_hold_no_more_photos_than_fit(tmp_path, save_photo, monkeypatch):
    monkeypatch.setattr("wheatedge.inference.prefetch._MOST_PIXELS", 2 * 256 * 152)
    alive, most = weakref.WeakValueDictionary(), []

    def read(path):
        pixels = read_pixels(path)
        alive[path] = pixels.rgb
        most.append(len(alive))
        return pixels

    monkeypatch.setattr("wheatedge.field.one_photo.read_pixels", read)
    for index in range(24):
        save_photo(f"{index}.png")
    runtime = BlobRuntime()
    runtime.concurrency = 16
    assert len(count(tmp_path, detector=Detector(runtime)).counts) == 24
    assert max(most) <= 2


def test_overwriting_keeps_corrected_labels_and_drops_old_pictures(tmp_path, save_photo):
    save_photo("a.png")
    count(tmp_path, labels="yolo", annotate=True)
    next((tmp_path / "out/labels-yolo/labels").iterdir()).write_text("corrected")
    count(tmp_path, labels="yolo", overwrite=True)
    assert next((tmp_path / "out/labels-yolo-old-1/labels").iterdir()).read_text() == "corrected"
    assert not list((tmp_path / "out/annotated").glob("*.jpg"))
