import json

import pytest
from PIL import Image

from wheatedge.bench.detectors import networks, trade_off, training_race
from wheatedge.data.load import load_dataset
from wheatedge.data.synthetic import draw_field, write_synthetic_dataset
from wheatedge.errors import WheatedgeError


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(
        write_synthetic_dataset(tmp_path_factory.mktemp("race") / "d", 8, 3, 2, 128)
    )


def test_entrants_are_scored_alike_and_their_start_is_named(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no weights"))
    record = training_race.race(dataset, tmp_path / "race", 0.02, 128, ["random", "yolo11n"])
    starts = {result["name"]: result["start"] for result in record["results"]}
    assert starts == {"wh-detr-n": "random", "YOLO11n": "random"}
    for result in record["results"]:
        assert {split: s["images"] for split, s in result["scores"].items()} == {
            "val": 3,
            "test": 2,
        }
        assert result["curve"]
    assert len(json.loads((tmp_path / "race/race.json").read_text())["results"]) == 2
    assert "\nYOLO11n " in training_race.as_text(record)
    with pytest.raises(WheatedgeError, match="not empty"):
        training_race.race(dataset, tmp_path / "race", 0.02, 128)


def test_networks_are_run_turn_about():
    order = []
    entrants = {name: lambda _, name=name: order.append(name) for name in "ab"}
    assert list(networks.time_entrants(entrants, draw_field(32, 1, 0)[0][None], seconds=0)) == [
        "a",
        "b",
    ]
    assert order == ["a", "b"] * 6


def test_the_trade_off_puts_each_point_at_its_time_and_score(tmp_path, figures):
    trade_off.plot([{"name": "a$b$.pt", "p50_ms": 3, "ap50": 0.5}], "a CPU", tmp_path / "plot.png")
    (line,) = figures[0].axes[0].lines
    assert (line.get_xydata().tolist(), line.get_label()) == ([[3, 0.5]], r"a\$b\$.pt")
    assert Image.open(tmp_path / "plot.png").format == "PNG"
