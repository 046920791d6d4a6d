"""Several sets, and photos with nothing to find, as one training set."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from wheatedge import WheatedgeError, load_dataset
from wheatedge.training.data import training_data


def yolo_set(folder, names, labels, side=20):
    """One noise image for each label, with one box of that class, and no val split."""
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    (folder / "data.yaml").write_text(f"train: images\nnames: {names}\n")
    rng = np.random.default_rng(list(folder.name.encode()))
    for index, label in enumerate(labels):
        pixels = rng.integers(0, 256, (128, 128, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"images/{index}.png")
        (folder / f"labels/{index}.txt").write_text(f"{label} 0.5 0.5 {side / 128} {side / 128}\n")
    return folder


def test_no_val_is_drawn_from_one_set_when_another_has_its_own(field, tmp_path):
    joined = training_data([field, yolo_set(tmp_path / "more", ["ear"], [0] * 9)])
    assert (len(joined.split("train")), len(joined.split("val"))) == (13 + 9, 5)
    assert joined.class_names == ("wheat_head",)
    assert "The class ear is taken to be wheat_head." in joined.notes
    assert not any("held out" in note for note in joined.notes)


def test_classes_are_joined_by_name_and_each_set_gives_some_val(tmp_path):
    first = yolo_set(tmp_path / "a", ["head", "weed"], [0, 1] * 4)
    second = yolo_set(tmp_path / "b", ["rust", "weed", "head"], [0, 1, 2] * 3)
    joined = training_data([first, second])
    names = [joined.class_names[sample.labels[0]] for sample in joined.samples]
    assert names == ["head", "weed"] * 4 + ["rust", "weed", "head"] * 3
    assert {sample.path.parts[-3] for sample in joined.split("val").samples} == {"a", "b"}


def test_a_copy_of_a_val_photo_in_another_set_is_not_trained_on(field, tmp_path):
    more = yolo_set(tmp_path / "more", ["head"], [0] * 4)
    held_out = load_dataset(field).split("val").samples[0].path
    (more / "images/0.png").unlink()
    shutil.copy(held_out, more / f"images/0{held_out.suffix}")
    joined = training_data([field, more])
    assert len(joined.split("train")) == 13 + 3
    assert any("left out of train" in note for note in joined.notes)


def test_a_set_that_is_named_twice_counts_once(field):
    assert len(training_data([field, field])) == len(load_dataset(field))


def test_sets_at_very_different_scales_get_a_note(tmp_path):
    near, far = (yolo_set(tmp_path / str(side), ["head"], [0] * 3, side) for side in (100, 10))
    assert any("--recipe field" in note for note in training_data([near, far]).notes)


def test_empty_photos_join_the_train_split_without_boxes(field, tmp_path):
    Image.new("RGB", (50, 40)).save(tmp_path / "soil.JPG")
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    (tmp_path / "notes.txt").write_text("taken in May")
    joined = training_data(replace(load_dataset(field), notes=()), [tmp_path])
    last = joined.samples[-1]
    assert (last.path.name, last.split, len(last.labels)) == ("soil.JPG", "train", 0)
    assert len(joined.split("train")) == 14
    assert any("broken.jpg" in note for note in joined.notes)


def test_labelled_photos_are_refused_as_empty_ones_and_unlabelled_ones_as_data(field, tmp_path):
    with pytest.raises(WheatedgeError, match="has boxes"):
        training_data(field, [field])
    with pytest.raises(WheatedgeError, match="no photos"):
        training_data(field, [tmp_path])
    Image.new("RGB", (50, 40)).save(tmp_path / "plot.jpg")
    with pytest.raises(WheatedgeError, match="label"):
        training_data([field, tmp_path])
