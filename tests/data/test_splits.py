import shutil
from collections import Counter

import pytest

from tests.data import writers
from tests.data.writers import photo, write
from wheatedge.data.load import load_dataset


def labelled(root, domains, name="{}.png"):
    rows = []
    for index, domain in enumerate(domains):
        photo(root / name.format(index, index // 3), (8, 8))
        rows.append(f"{name.format(index, index // 3)},1 1 5 5,{domain}")
    write(root / "labels.csv", "\n".join(["image_name,BoxesString,domain", *rows]))
    return root


def held_out(path, seed=0):
    return {sample.path.name for sample in load_dataset(path, seed).split("val").samples}


def test_the_split_follows_the_seed_not_the_rows_or_the_place(tmp_path):
    first = labelled(tmp_path / "first", [""] * 40)
    second = shutil.copytree(first, tmp_path / "second")
    header, *rows = (first / "labels.csv").read_text().splitlines()
    write(second / "labels.csv", "\n".join([header, *rows[::-1]]))
    assert held_out(first) == held_out(second) != held_out(first, seed=1)
    assert "6 of the 40" in load_dataset(first).notes[0]


def test_whole_domains_are_held_out(tmp_path):
    labelled(tmp_path, "a" * 20 + "b" * 9 + "c" * 6 + "d" * 3 + "e" * 2)
    for seed in range(8):
        dataset = load_dataset(tmp_path, seed)
        train, val = ({s.domain for s in dataset.split(name).samples} for name in ("train", "val"))
        assert not train & val
        assert 3 < len(dataset.split("val")) < 14
        assert f"all of {', '.join(sorted(val))}" in dataset.notes[0]


def test_few_domains_each_give_a_share(tmp_path):
    dataset = load_dataset(labelled(tmp_path, "a" * 20 + "b" * 20))
    assert Counter(sample.domain for sample in dataset.split("val").samples) == {"a": 3, "b": 3}


def test_roboflows_copies_of_a_photo_stay_together(tmp_path):
    names = held_out(labelled(tmp_path, [""] * 39, "{1}_jpg.rf.{0}.png"))
    assert list(Counter(name.split("_")[0] for name in names).values()) == [3, 3]


@pytest.mark.parametrize(("images", "splits"), [(1, ["train"]), (2, ["train", "val"])])
def test_training_always_keeps_an_image(tmp_path, images, splits):
    dataset = load_dataset(labelled(tmp_path, [""] * images))
    assert sorted(sample.split for sample in dataset.samples) == splits


@pytest.mark.parametrize(
    ("split", "name", "sibling"),
    [
        *(("val", n, None) for n in ("Validation", "valid", "competition_val", "val_labels")),
        *(("val", n, None) for n in ("instances_val2017", "obj_Validation_data", "ValSet")),
        *(("test", n, None) for n in ("TEST", "official_test", "test-dev2017")),
        ("val", "wheat_val", "wheat_train"),
        ("test", "2024_test", "2023_train"),
        *(("train", n, "train") for n in ("Val_de_Loire", "variety_test_2024", "test_plot_1")),
        ("train", "test_plot_1", "test_plot_2"),
        ("train", "wheat_val", "barley_train"),
    ],
)
@pytest.mark.parametrize("table", ["{}.csv", "{}/labels.csv"])
def test_which_names_are_splits(tmp_path, table, split, name, sibling):
    for image, stem in {"a": name, "b": sibling or "x", "c": "val"}.items():
        path = tmp_path / table.format(stem)
        write(path, f"image_name,BoxesString\n{image},1 1 5 5")
        photo(path.with_name(f"{image}.png"))
    dataset = load_dataset(tmp_path)
    assert [sample.split for sample in dataset.samples if sample.path.stem == "a"] == [split]
    assert any("not taken for a split" in note for note in dataset.notes) == (split == "train")


def test_lists_of_several_folds_are_not_taken_together(tmp_path):
    writers.yolo_folders(tmp_path, "images", "labels")
    for fold, halves in enumerate([("a\nb", "c\nempty"), ("c\nempty", "a\nb")]):
        write(tmp_path / f"fold{fold}_train.txt", halves[0])
        write(tmp_path / f"fold{fold}_val.txt", halves[1])
    dataset = load_dataset(tmp_path)
    assert len(dataset.split("train")) == 3 and "hold out every image" in dataset.notes[-1]


def test_a_cvat_subset_of_another_name_is_train(tmp_path):
    writers.cvat_yolo(tmp_path)
    write(tmp_path / "data.yaml", "Plot test: train.txt\nValidation: val.txt\nnames: [head]")
    dataset = load_dataset(tmp_path)
    assert len(dataset.split("train")) == 3 and "plot test" in dataset.notes[0]
