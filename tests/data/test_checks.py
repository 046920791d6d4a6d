import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.data import writers
from tests.data.writers import photo, write
from wheatedge.data.images import read_image
from wheatedge.data.load import check_labels, load_dataset
from wheatedge.errors import WheatedgeError


def table(root, rows, split="test"):
    return write(root / f"{split}.csv", "\n".join(["image_name,BoxesString", *rows]))


def one_coco_image(root, box, stated, **photo_options):
    path = photo(root / "a.png", **photo_options)
    write(root / "test.json", json.dumps(writers.coco_document({"a.png": [box]}, stated)))
    return path


def test_every_mended_box_is_counted(tmp_path):
    photo(tmp_path / "a.jpg")
    table(tmp_path, ["a.jpg,1 2 3 4;-5 30 10 50;9 8 7 6;1 2 3 4;5 5 5 9;90 0 99 9"])
    listing = check_labels(tmp_path)
    assert listing.entries[0].boxes_xyxy.tolist() == [[1, 2, 3, 4], [0, 30, 10, 40], [7, 6, 9, 8]]
    assert listing.problems.counts == {
        "boxes_outside_frame": 2,
        "reversed_boxes": 1,
        "duplicate_boxes": 1,
        "empty_boxes": 2,
    }


@pytest.mark.parametrize(
    ("box", "message"), [("{} 30 5 5", "sizes were written"), ("0.{} 0.1 0.9 0.9", "fractions")]
)
def test_boxes_in_another_layout_are_refused(tmp_path, box, message):
    photo(tmp_path / "a.jpg")
    table(tmp_path, ["a.jpg," + ";".join(box.format(x) for x in range(20, 40))])
    with pytest.raises(WheatedgeError, match=message):
        load_dataset(tmp_path)


def test_lost_and_damaged_images_are_left_out_and_counted(tmp_path):
    names = ["cut.jpg", "cut2.png", "cut3.tif", "cut4.webp", "cut5.bmp"]
    for name in names:
        path = photo(tmp_path / name)
        path.write_bytes(path.read_bytes()[:-300])
    table(tmp_path, [f"{name},1 1 9 9" for name in ("good.jpg", "lost.jpg", *names)])
    with pytest.raises(WheatedgeError, match=r"No image of the 7.*good\.jpg.*line 2"):
        load_dataset(tmp_path)
    photo(tmp_path / "good.jpg")
    photo(tmp_path / "unlisted.jpg")
    assert [sample.path.name for sample in load_dataset(tmp_path).samples] == ["good.jpg"]
    counts = check_labels(tmp_path).problems.counts
    assert counts == {"missing_images": 1, "unreadable_images": 5, "unlabelled_images": 1}


def test_a_namesake_is_not_taken_for_a_missing_photo(tmp_path):
    for name in ("plot1/1.jpg", "plot2/2.jpg", "plot3/2.jpg"):
        photo(tmp_path / name)
    table(tmp_path, ["plot2/1.jpg,1 1 9 9", "D:\\field\\plot3\\2.jpg,1 1 9 9"])
    assert [s.path for s in load_dataset(tmp_path).samples] == [tmp_path / "plot3/2.jpg"]
    table(tmp_path, ["2.jpg,1 1 9 9"])
    with pytest.raises(WheatedgeError, match=r"could be .*plot2.* or .*plot3"):
        load_dataset(tmp_path)


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    photo(tmp_path / "elsewhere/a.jpg")
    table(tmp_path / "data", ["a.jpg,1 1 9 9"])
    (tmp_path / "data/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/again").symlink_to(tmp_path / "data")
    assert [s.path for s in load_dataset(tmp_path / "data").samples] == [
        tmp_path / "data/images/a.jpg"
    ]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_without_exif_rotation_keep_their_pixels(tmp_path, orientation):
    path = one_coco_image(tmp_path, [50, 5, 70, 15], (80, 40), orientation=orientation)
    dataset = load_dataset(tmp_path)
    x1, y1, x2, y2 = dataset.samples[0].boxes_xyxy[0].astype(int)
    inside = read_image(path)[y1:y2, x1:x2, 0]
    assert sorted(inside.flat) == sorted(np.array(Image.open(path))[5:15, 50:70].flat)
    assert "EXIF" in dataset.notes[0] and "says 80 x 40" in dataset.notes[0]


@pytest.mark.parametrize(
    ("stated", "orientation", "box", "expected", "problem"),
    [
        ((40, 80), 6, [5, 50, 15, 70], [5, 50, 15, 70], None),
        ((80, 40), 6, [5, 50, 15, 70], [5, 50, 15, 70], "assumed_upright"),
        ((80, 40), 3, [5, 5, 15, 20], [5, 5, 15, 20], "assumed_upright"),
        ((160, 80), 1, [100, 10, 120, 30], [50, 5, 60, 15], "resized_images"),
        ((40, 80), 1, [5, 5, 15, 20], None, "size_mismatches"),
        ((64, 64), 1, [5, 5, 15, 20], None, "size_mismatches"),
    ],
)
def test_a_stated_size_is_compared_with_the_file(
    tmp_path, stated, orientation, box, expected, problem
):
    one_coco_image(tmp_path, box, stated, orientation=orientation)
    listing = check_labels(tmp_path)
    assert [e.boxes_xyxy[0].tolist() for e in listing.usable] == ([expected] if expected else [])
    assert list(listing.problems.counts) == ([problem] if problem else [])


def test_repeated_rows_never_double_an_images_heads(tmp_path):
    photo(tmp_path / "a.jpg")
    table(tmp_path, ["a.jpg,1 1 9 9", "a.jpg,1 1 9 9", "a.jpg,2 2 9 9"])
    listing = check_labels(tmp_path)
    assert [entry.boxes_xyxy.tolist() for entry in listing.usable] == [
        [[1, 1, 9, 9]],
        [[2, 2, 9, 9]],
    ]
    assert listing.problems.counts == {"duplicate_images": 1, "conflicting_labels": 1}


def test_an_image_that_is_scored_on_is_not_trained_on(tmp_path):
    for name in "abc":
        photo(tmp_path / f"{name}.bmp")
    shutil.copy(tmp_path / "b.bmp", tmp_path / "copy.bmp")
    table(tmp_path, ["a,1 1 9 9", "b,1 1 9 9", "c,1 1 9 9"], "train")
    table(tmp_path, ["a,1 1 9 9", "copy,1 1 9 9"], "val")
    dataset = load_dataset(tmp_path)
    assert [sample.path.stem for sample in dataset.split("train").samples] == ["c"]
    assert len(dataset.split("val")) == 2
    assert "two splits: 2" in dataset.notes[0]


def test_validating_on_all_of_train_is_allowed_and_said(tmp_path):
    writers.yolo(tmp_path)
    write(tmp_path / "data.yaml", "train: images/train\nval: images/train\nnames: [head]")
    dataset = load_dataset(tmp_path)
    assert len(dataset.split("train")) == len(dataset.split("val")) == 3
    assert "flatter" in dataset.notes[0]
