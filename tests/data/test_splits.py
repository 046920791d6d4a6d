import shutil
from collections import Counter

import pytest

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
