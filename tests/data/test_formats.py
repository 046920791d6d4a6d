import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.data import writers
from tests.data.writers import BOXES, SPLITS, photo, write
from wheatedge.data.load import check_labels, load_dataset
from wheatedge.errors import WheatedgeError

EXPECTED = {(split, name): BOXES[name] for split, names in SPLITS.items() for name in names}
TEXT_SUFFIXES = (".csv", ".json", ".yaml", ".txt", ".xml", ".data", ".names")
WITH_A_NOTE = ("wilds", "kaggle", "corner_table", "retinanet")


def contents(path):
    samples = load_dataset(path).samples
    return {(s.split, s.path.stem.lower()): s.boxes_xyxy.round(3).tolist() for s in samples}


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    write(path, text.replace(old, new, 1))


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_every_format_gives_the_same_data(tmp_path, writer):
    writer(tmp_path)
    assert contents(tmp_path) == EXPECTED
    dataset = load_dataset(tmp_path)
    assert dataset.class_names == ("wheat_head",)
    assert len(dataset.notes) == (writer.__name__ in WITH_A_NOTE)
    for sample in dataset.samples:
        assert (sample.boxes_xyxy.dtype, sample.labels.dtype) == (np.float32, np.int64)
        assert sample.boxes_xyxy.shape == (len(sample.labels), 4)


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_files_from_windows_and_macos_read_like_clean_ones(tmp_path, writer):
    writer(tmp_path)
    for path in sorted(tmp_path.rglob("*"), reverse=True):
        if path.suffix in TEXT_SUFFIXES:
            write(path, "\ufeff" + path.read_text(encoding="utf-8").replace("\n", "\r\n\r\n"))
        if path.is_file():
            path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.rename(path.with_name(path.name.upper()))
    assert contents(tmp_path) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("writer", sorted({*writers.WRITERS} - {writers.workbook}, key=str))
def test_another_encoding_is_read_or_named(tmp_path, writer, encoding):
    writer(tmp_path)
    for path in tmp_path.rglob("*"):
        if path.suffix in TEXT_SUFFIXES:
            text = path.read_text(encoding="utf-8").replace("wheat_head", "épi")
            path.write_bytes(text.encode(encoding))
    try:
        assert contents(tmp_path) == EXPECTED
        assert load_dataset(tmp_path).class_names in (("épi",), ("wheat_head",))
    except WheatedgeError as error:
        assert "not UTF-8" in str(error)


@pytest.mark.parametrize("writer", [writers.gwhd, writers.kaggle])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("quoted", [True, False])
def test_tables_from_spreadsheets_read_like_clean_ones(tmp_path, writer, delimiter, quoted):
    writer(tmp_path)
    for path in tmp_path.glob("*.csv"):
        header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        header = [f" {name.upper().replace('_', ' ')}" for name in header]
        rows = [["Plots, 2024"], [], *([*row[::-1], ""] for row in (header, *rows)), ["", "", ""]]
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(rows)
        write(path, text.getvalue() if quoted else text.getvalue().replace('"', ""))
    assert contents(tmp_path) == EXPECTED
    assert load_dataset(tmp_path).samples[0].domain == "Liège"


@pytest.mark.parametrize(
    ("writer", "file", "names"),
    [
        (writers.gwhd, "competition_val.csv", "c"),
        (writers.coco, "annotations/instances_val2017.json", "c"),
        (writers.roboflow_coco, "val/_annotations.coco.json", "c"),
        (writers.roboflow_yolo, "val", "c"),
        (writers.yolo, "data.yaml", BOXES),
        (writers.voc, "Annotations", BOXES),
    ],
)
def test_a_label_file_or_subfolder_stands_alone(tmp_path, monkeypatch, writer, file, names):
    writer(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert contents(file) == {key: boxes for key, boxes in EXPECTED.items() if key[1] in names}


@pytest.mark.parametrize(
    ("writer", "file", "old", "new", "message"),
    [
        (writers.gwhd, "competition_train.csv", "0 0 80 40", "0 0 80", "line 3.*'0 0 80'"),
        (writers.gwhd, "competition_train.csv", "25;40", "25 40;", "line 2"),
        (writers.gwhd, "competition_train.csv", "0 0 80", "0 nan 80", "line 3"),
        (writers.gwhd, "competition_train.csv", "b.png,", ",", "line 3.*no image"),
        (writers.gwhd, "competition_train.csv", ",no_box,Liège", "", "line 4.*cells"),
        (writers.gwhd, "competition_train.csv", "35,Li", '35,"Li', "line 2.*quotation"),
        (writers.gwhd, "competition_val.csv", "BoxesString", "Boxes", "no header row"),
        (writers.aicrowd, "val.csv", "BoxesString", "Boxes", "no header row"),
        (writers.aicrowd, "val.csv", "10,", "10\0,", "line 2"),
        (writers.kaggle, "train.csv", "[40, 10,", "[40, ten,", "line 3"),
        (writers.yolo, "labels/train/a.txt", "\n0 ", "\n1 ", "line 2.*class from 0 to 0"),
        (writers.yolo, "labels/train/a.txt", "0 0.25", "0 20", "line 1.*fractions"),
        (writers.yolo, "labels/train/a.txt", "0 0.25", "0", "line 1"),
        (writers.yolo, "data.yaml", "val: ", "val: [", "line 4.*YAML"),
        (writers.voc, "Annotations/a.xml", ">70<", "><", "line 4"),
        (writers.voc, "Annotations/a.xml", "</size>", "", "line 5.*XML"),
        (writers.roboflow_coco, "val/_annotations.coco.json", "80,", "80", "line 7.*JSON"),
        (writers.roboflow_coco, "val/_annotations.coco.json", 'e_id": 0', 'e_id": 4', "image_id 4"),
        (writers.roboflow_coco, "val/_annotations.coco.json", " 10,", "", "annotation 1.*bbox"),
    ],
)
def test_a_bad_row_is_named(tmp_path, writer, file, old, new, message):
    writer(tmp_path)
    edit(tmp_path / file, old, new)
    with pytest.raises(WheatedgeError, match=f"{file}.*{message}"):
        load_dataset(tmp_path)


def test_wrong_paths_are_explained(tmp_path):
    with pytest.raises(WheatedgeError, match="does not exist"):
        load_dataset(tmp_path / "absent")
    with pytest.raises(WheatedgeError, match="not a label file"):
        load_dataset(photo(tmp_path / "a.jpg"))
    with pytest.raises(WheatedgeError, match="holds no labels"):
        load_dataset(tmp_path)
    (tmp_path / "train.csv").write_bytes("image_name,BoxesString\né,no_box".encode("cp1252"))
    with pytest.raises(WheatedgeError, match=r"line 2.*UTF-8"):
        load_dataset(tmp_path)


def test_coco_classes_join_by_name_and_crowds_are_counted(tmp_path):
    for split, ids in {"train": (3, 90), "valid": (2, 1)}.items():
        document = writers.coco_document({"a.jpg": BOXES["a"] + BOXES["b"]})
        document["categories"] = [
            {"id": 0, "name": "project", "supercategory": "none"},
            {"id": ids[0], "name": "head", "supercategory": "project"},
            {"id": ids[1], "name": "weed", "supercategory": "project"},
        ]
        weed, head, crowd = document["annotations"]
        weed.update(category_id=str(ids[1]), bbox=[], segmentation=[[10, 5, 30, 9, 20, 25]])
        head.update(category_id=ids[0])
        crowd.update(category_id=ids[0], iscrowd=1)
        write(tmp_path / split / "labels.json", json.dumps(document))
        photo(tmp_path / split / "a.jpg")
    dataset = load_dataset(tmp_path)
    assert dataset.class_names == ("head", "weed")
    assert [(s.path.parent.name, s.labels.tolist()) for s in dataset.samples] == [
        ("train", [1, 0]),
        ("valid", [1, 0]),
    ]
    assert dataset.samples[0].boxes_xyxy.tolist() == BOXES["a"]
    assert "crowd regions, left out: 2" in dataset.notes[0]


def test_yolo_polygons_scores_and_files_without_partners(tmp_path):
    writers.yolo(tmp_path)
    edit(tmp_path / "data.yaml", "0: wheat_head", "0: wheat_head\n  1: no\ntest: images/test")
    polygon, scored = "1 0.125 0.125 0.375 0.2 0.2 0.625", "0 0.6875 0.5625 0.375 0.625 0.9"
    write(tmp_path / "labels/train/a.txt", f"{polygon}\n{scored}")
    (tmp_path / "labels/train/empty.txt").rename(tmp_path / "labels/train/lost.txt")
    assert contents(tmp_path) == EXPECTED
    listing = check_labels(tmp_path)
    assert listing.class_names == ("wheat_head", "no")
    assert listing.entries[0].labels.tolist() == [1, 0]
    assert listing.problems.counts == {"assumed_empty": 1, "missing_images": 1, "unread_labels": 1}


def test_yolo_lists_of_images(tmp_path):
    writers.yolo(tmp_path)
    write(tmp_path / "train.txt", "./images/train/a.jpg\nC:\\wheat\\images\\train\\b.jpg\n")
    edit(tmp_path / "data.yaml", "images/train", "train.txt")
    assert contents(tmp_path) == {key: boxes for key, boxes in EXPECTED.items() if boxes}


def test_roboflows_paths_do_not_reach_a_neighbouring_export(tmp_path):
    writers.roboflow_yolo(tmp_path)
    writers.roboflow_yolo(tmp_path / "mine")
    assert all("mine" in s.path.parts for s in load_dataset(tmp_path / "mine").samples)


def test_voc_with_stale_file_names_and_several_classes(tmp_path):
    for name, kind in {"a": "weed", "b": "head", "c": "Weed "}.items():
        photo(tmp_path / f"{name}.jpg")
        write(tmp_path / f"{name}.xml", writers.voc_text("b.jpg", BOXES[name], (0, 0), kind))
    dataset = load_dataset(tmp_path)
    assert dataset.class_names == ("Weed", "head")
    assert [s.labels.tolist() for s in dataset.samples] == [[0, 0], [1], [0]]
    assert "'weed' was read as 'Weed'" in dataset.notes[-1]


def test_an_id_that_a_spreadsheet_spoilt_does_not_make_its_image_empty(tmp_path):
    writers.kaggle(tmp_path)
    (tmp_path / "train/empty.jpg").unlink()
    (tmp_path / "train/b.jpg").rename(tmp_path / "train/123456e78.jpg")
    edit(tmp_path / "train.csv", "\nb,", "\n1.23E+83,")
    assert list(contents(tmp_path)) == [("train", "a"), ("val", "c")]


def test_the_nearest_labels_are_read_and_the_others_named(tmp_path):
    writers.voc(tmp_path)
    write(tmp_path / "runs/counted/labels.json", json.dumps(writers.coco_document({"a.jpg": []})))
    assert contents(tmp_path) == EXPECTED
    assert "labels.json" in load_dataset(tmp_path).notes[0]


def test_real_samples(real_data):
    for path, expected in {
        "gwhd": (620, 25_648),
        "formats/png2021": (6, 277),
        "formats/roboflow": (6, 202),
        "formats/labels-only/aicrowd_train.csv": (59, 2099),
        "formats/labels-only/coco_nau_1.json": (20, 1240),
        "formats/labels-only/kaggle2020_train.csv": (60, 2581),
        "formats/labels-only/wilds_official_test.csv": (1434, 66_905),
    }.items():
        entries = check_labels(real_data / path).entries
        assert (len(entries), sum(len(entry.listed_labels) for entry in entries)) == expected


def test_kaggles_table_does_not_call_most_of_a_folder_empty(real_data, tmp_path):
    shutil.copy(real_data / "formats/labels-only/kaggle2020_train.csv", tmp_path)
    (tmp_path / "train").symlink_to(real_data / "gwhd/images")
    dataset = load_dataset(tmp_path)
    assert len(dataset) == 60
    assert any("no label mentions, left out: 560" in note for note in dataset.notes)


def test_images_of_an_unread_kaggle_table_are_not_called_empty(tmp_path):
    for name in "abc":
        Image.new("RGB", (64, 64), (ord(name), 0, 0)).save(tmp_path / f"{name}.png")
    header, row = "image_id,bbox\n", '{},"[8, 8, 20, 20]"\n'
    (tmp_path / "train.csv").write_text(header + row.format("a") + row.format("b"))
    (tmp_path / "val.csv").write_text(header + row.format("c"))
    samples = load_dataset(tmp_path / "train.csv").samples
    assert sorted(sample.path.stem for sample in samples) == ["a", "b"]


def test_cocos_side_files_are_passed_over(tmp_path):
    writers.coco(tmp_path)
    document = writers.coco_document({"c.jpg": [[1, 1, 9, 9]]})
    write(tmp_path / "annotations/person_keypoints_val2017.json", json.dumps(document))
    document["annotations"] = [{"id": 1, "image_id": 0, "caption": "A plot."}]
    for name in ("captions_val2017", "descriptions"):
        write(tmp_path / f"annotations/{name}.json", json.dumps(document))
    assert contents(tmp_path) == EXPECTED


def test_each_yolo_folder_has_its_own_class_numbers(tmp_path):
    for split, names in {"train": "head\nweed", "val": "weed\nhead", "test": "weed"}.items():
        photo(tmp_path / split / "a.jpg")
        write(tmp_path / split / "a.txt", f"{int(split == 'test') * 5} 0.5 0.5 0.2 0.2")
        write(tmp_path / split / "classes.txt", names)
    write(tmp_path / "test/notes.json", json.dumps({"categories": [{"id": 5, "name": "weed"}]}))
    dataset = load_dataset(tmp_path)
    found = {sample.split: dataset.class_names[sample.labels[0]] for sample in dataset.samples}
    assert found == {"train": "head", "val": "weed", "test": "weed"}


def test_an_uploads_prefix_is_dropped_but_a_date_is_not(tmp_path):
    photo(tmp_path / "plot 1 (b).jpg")
    photo(tmp_path / "plot2.jpg")
    rows = "1a2b3c4d-plot_1_b.jpg,1 1 9 9\n20240612-plot2.jpg,1 1 9 9"
    write(tmp_path / "test.csv", f"image_name,BoxesString\n{rows}")
    assert list(contents(tmp_path)) == [("test", "plot 1 (b)")]
