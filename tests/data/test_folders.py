import os
import shutil

import pytest
from PIL import Image

from tests.data import writers
from tests.data.writers import photo, write
from wheatedge.data.folders import DRAWN_MARK, GENERATED_MARK, photos_under
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError


def names(root, *paths):
    return [file.relative_to(root).as_posix() for file in photos_under(paths or [root]).files]


def test_links_are_one_photo_and_copies_are_two(tmp_path):
    real = photo(tmp_path / "plots/real.jpg")
    shutil.copy2(real, tmp_path / "plots/copy.jpg")
    os.link(real, tmp_path / "plots/second.jpg")
    (tmp_path / "best.jpg").symlink_to(real)
    (tmp_path / "latest").symlink_to(tmp_path / "plots")
    assert names(tmp_path) == ["plots/copy.jpg", "plots/real.jpg"]
    assert names(tmp_path, tmp_path / "plots", real, tmp_path) == names(tmp_path)
    assert "taken already: 5" in photos_under([tmp_path]).notes()[0]
    assert photos_under([tmp_path], besides=[real]).files == [tmp_path / "plots/copy.jpg"]


@pytest.mark.parametrize("folder", ["@eaDir", "#recycle", "@Recycle", "$Recycle.Bin", "THMBNL"])
def test_system_folders_are_left_out_unless_named(tmp_path, folder):
    photo(tmp_path / "@home/a.jpg")
    photo(tmp_path / folder / "a.jpg/thumb.jpg")
    photo(tmp_path / ".@__thumb/a.jpg")
    assert names(tmp_path) == ["@home/a.jpg"]
    assert list(photos_under([tmp_path]).left_out.values()) == [[tmp_path / folder]]
    assert len(names(tmp_path, tmp_path / folder)) == 1


def test_our_own_pictures_are_left_out(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "sheet.jpg", comment=DRAWN_MARK)
    photo(tmp_path / "preview.jpg")
    photo(tmp_path / "out/deep/a.jpg")
    (tmp_path / "out" / GENERATED_MARK).touch()
    assert names(tmp_path) == ["preview.jpg"]
    assert names(tmp_path, tmp_path / "out") == ["out/deep/a.jpg"]


def test_suffixes_decide_unless_the_file_is_named(tmp_path):
    for name in ("a.MPO", "b.jfif", "c.HEIC", "c.DNG", "notes.txt", "frame"):
        write(tmp_path / name, "")
    assert names(tmp_path) == ["a.MPO", "b.jfif", "c.HEIC"]
    assert names(tmp_path, tmp_path / "frame") == ["frame"]
    assert "raw files" in photos_under([tmp_path]).notes()[0]
    with pytest.raises(WheatedgeError, match="no photo or folder"):
        photos_under([tmp_path / "absent"])


@pytest.mark.parametrize("writer", [writers.yolo, writers.kaggle, writers.labelme])
def test_a_data_set_has_each_photo_once(tmp_path, writer):
    writer(tmp_path)
    expected = [sample.path for sample in load_dataset(tmp_path).samples]
    first = expected[0]
    (first.parent / "best.jpg").symlink_to(first)
    (first.parent.parent / "z-latest").symlink_to(first.parent)
    Image.new("RGB", (8, 8)).save(first.parent / "preview.jpg", comment=DRAWN_MARK)
    photo(first.parent / "@eaDir/a.jpg/a.jpg")
    write(tmp_path / "detections.csv", "image,x1,y1,x2,y2,score,label\na.jpg,1,1,5,5,0.9,head")
    assert [sample.path for sample in load_dataset(tmp_path).samples] == expected
