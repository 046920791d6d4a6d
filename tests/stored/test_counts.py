"""Stored counts: one finished, and two stopped after the second of four photos."""

import csv
import os
from pathlib import Path

import pytest


def table(path):
    with Path(path).open(newline="") as file:
        return [(row["image"], row["count"], row["heads_per_m2"]) for row in csv.DictReader(file)]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_count_resumes_without_reading_its_counted_photos(commands, run):
    first = min(Path("photos").iterdir())
    times = first.stat()
    first.write_bytes(bytes(times.st_size))
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    pictures = files("count/annotated")
    status, out = run(commands["count"])
    assert (status, "Resumed: 2 photos" in out) == (0, True)
    assert table("count/counts.csv") == table("count-finished/counts.csv")
    assert files("count/annotated").items() >= pictures.items()
    assert not Path("count/unfinished.sqlite").exists()
    assert "counted by wheatedge 0.1.0, which made no checks (2)" in out


@pytest.mark.parametrize(
    ("begun", "now"), [("--photo-area 0.25", "--photo-area 1"), ("--labels yolo", "")]
)
def test_another_option_is_named(commands, run, begun, now):
    assert f"repeat the command with {begun}." in run(commands["count"].replace(begun, now))[0]
    assert "Resumed: 2 photos" in run(commands["count"])[1]


def test_a_journal_whose_model_is_gone_is_kept_and_explained(commands, run):
    before = files("count-bundled")
    message = run(f"{commands['count-bundled']} --model models/model.onnx")[0]
    for part in ("2 photos counted", "--model", "wheatedge/bundled/model.onnx", "another --out"):
        assert part in message
    assert files("count-bundled") == before


def test_a_retry_with_a_newer_model_keeps_the_earlier_counts(commands, run, caplog):
    newer = commands["count"].replace("model.onnx", "model.safetensors")
    status, out = run(f"{newer} --overwrite")
    assert (status, "Resumed" in out) == (0, False)
    assert "kept in count/unfinished-old-1." in caplog.text
    assert "Resumed: 2 photos" in run(f"{commands['count']}/unfinished-old-1")[1]
    assert table("count/unfinished-old-1/counts.csv") == table("count-finished/counts.csv")


@pytest.mark.parametrize("options", ["", "--annotate --labels yolo"])
def test_overwriting_a_finished_count_deletes_nothing(run, options):
    before, pictures = files("count-finished"), files("count-finished/annotated")
    command = "count photos --model models/model.onnx --threshold 0.6 --out count-finished"
    assert run(f"{command} {options} --overwrite")[0] == 0
    assert set(files("count-finished").values()) >= set(before.values())
    assert files("count-finished/annotated").items() >= pictures.items()
    assert table("count-finished/counts.csv") != table("count-finished/counts-old-1.csv")
