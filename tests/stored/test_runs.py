"""Stored trainings and studies, stopped after the second of three epochs, go on to their end."""

import csv
import json
from pathlib import Path

import pytest

from wheatedge import Detector
from wheatedge.model.architecture import PRESETS


def history(folder):
    with (folder / "metrics.csv").open(newline="") as file:
        return [(row["epoch"], row["seconds"], row["loss"]) for row in csv.DictReader(file)]


def assert_went_on(stored, name):
    before, after = stored / name, Path(name)
    assert history(after)[:2] == history(before)
    assert [epoch for epoch, *_ in history(after)] == ["1", "2", "3"]
    assert float(history(after)[2][2]) < 2 * float(history(before)[1][2])
    assert not (after / "checkpoint.pt").exists()
    begun, ended = (json.loads((each / "settings.json").read_text()) for each in (before, after))
    assert ended["finished"]
    begun["model"].pop("pretrained", None)  # It only repeated `weights`.
    for part in ("model", "settings", "recipe"):
        assert ended[part].items() >= begun[part].items()
    first, last = (Detector(each / "model.safetensors").info for each in (before, after))
    assert last.architecture.items() >= first.architecture.items()
    for fact in ("input_size", "source_scale", "object_size"):
        assert getattr(last, fact) == getattr(first, fact)


@pytest.mark.parametrize("name", ["wh-detr-n", "wh-detr-s", "tuned"])
def test_a_training_resumes_with_its_own_network(stored, commands, run, name):
    assert run(f"{commands[name]} --resume")[0] == 0
    assert_went_on(stored, name)


def test_a_study_trains_only_what_is_left(stored, commands, run):
    status, out = run(f"{commands['study']} --json")
    assert status == 0
    assert [(row["arm"], row["seeds"]) for row in json.loads(out)["rows"]] == [
        ("plain", [0]),
        ("gsconv", [0]),
    ]
    assert_went_on(stored, "study/wh-detr-n/gsconv/seed-0")
    assert set(json.loads(out)["rows"][1]["differences"]) == {"val", "test"}
    for name in ("model.safetensors", "metrics.csv", "scores.json"):
        finished = Path("study/wh-detr-n/plain/seed-0", name)
        assert finished.stat().st_mtime_ns == (stored / finished).stat().st_mtime_ns


def test_a_study_outlives_its_preset_but_takes_no_new_runs(stored, commands, run, monkeypatch):
    monkeypatch.setitem(
        PRESETS, "wh-detr-n", PRESETS["wh-detr-n"].changed(backbone="mobilenetv4_conv_medium")
    )
    assert run(commands["study"])[0] == 0
    assert_went_on(stored, "study/wh-detr-n/gsconv/seed-0")
    assert "an earlier wh-detr-n" in run(f"{commands['study']} --seeds 2")[0]
    assert not Path("study/wh-detr-n/plain/seed-1").exists()
