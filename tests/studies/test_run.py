"""Whole studies, from random weights on a tiny synthetic field."""

import json
import math
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import wheatedge
from wheatedge.cli.main import app
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.model.backbones.features import FeatureBackbone
from wheatedge.model.baselines.from_torchvision import FCOS
from wheatedge.studies import summary
from wheatedge.studies.definition import read_study, shipped
from wheatedge.training import run_folder

SMALL = {"size": 128, "weights": "random", "quiet": True}
MINE = """
about = "Is [bold]FPN[/bold] worth $5 and $6?"
[train]
epochs = 2
[arms.plain]
[arms.fpn]
network.neck = "fpn"
paper = 0.9
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_synthetic_dataset(tmp_path_factory.mktemp("field") / "data", 4, 2, 1, size=128)
    return wheatedge.load_dataset(folder)


@pytest.fixture(autouse=True)
def spare_the_clock(monkeypatch):
    monkeypatch.setattr(summary, "_TIMING_SECONDS", 0)
    for plot in ("curves", "precision_recall", "worst_images"):
        monkeypatch.setattr(run_folder.plots, plot, lambda *_: None)


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.toml").write_text(MINE)
    return tmp_path / "mine.toml"


@pytest.mark.parametrize("name", shipped())
def test_every_arm_trains(name, data, tmp_path):
    options = {"seeds": 1, "epochs": 1, "models": ["wh-detr-n"], **SMALL}
    report = wheatedge.run_study(name, data, tmp_path, **options)
    assert [row.arm for row in report.rows] == list(read_study(name).arms)
    for row in report.rows:
        history = (tmp_path / row.model / row.arm / "seed-0/metrics.csv").read_text().splitlines()
        last = dict(zip(history[0].split(","), history[-1].split(","), strict=True))
        assert math.isfinite(float(last["loss"]))
        assert (row.weights, row.control) == ("random", 0)
        assert 0 <= row.scores["test"]["covered_recall"].mean <= 1
    for weights in tmp_path.rglob("*.safetensors"):
        weights.unlink()  # Hundreds of megabytes, which pytest would keep.


def test_a_stopped_study_goes_on_to_the_same_results(mine, data, tmp_path, monkeypatch):
    options = {"seeds": 2, "validate_every": 1, **SMALL}
    unbroken = wheatedge.run_study(mine, data, tmp_path / "unbroken", **options)
    keep_log, logs = run_folder.RunFolder.log, iter(range(100))

    def stop_in_the_second_run(folder, history):
        if next(logs) == 3:
            raise KeyboardInterrupt
        keep_log(folder, history)

    out = tmp_path / "broken"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(run_folder.RunFolder, "log", stop_in_the_second_run)
        wheatedge.run_study(mine, data, out, **options)
    assert (out / "wh-detr-n/fpn/seed-0/checkpoint.pt").exists()
    first = (out / "wh-detr-n/plain/seed-0/model.safetensors").stat().st_mtime_ns
    resumed = wheatedge.run_study(mine, data, out, **options)
    assert (out / "wh-detr-n/plain/seed-0/model.safetensors").stat().st_mtime_ns == first
    for weights in out.rglob("*.safetensors"):
        assert (
            weights.read_bytes()
            == (out.parent / "unbroken" / weights.relative_to(out)).read_bytes()
        )
    assert [row.scores for row in resumed.rows] == [row.scores for row in unbroken.rows]
    assert "[bold]FPN[/bold] worth $5" in (out / "study.txt").read_text()
    assert json.loads((out / "study.json").read_text())["rows"][1]["seeds"] == [0, 1]
    gain = resumed.rows[1].differences["val"]["count_mae"]
    assert gain.as_difference() in (out / "study.txt").read_text()
    assert (out / "study.png").stat().st_size > 10_000
    flags = [
        "--seeds=2",
        "--arm=fpn",
        "--model=wh-detr-n",
        "--weights=random",
        "--size=128",
        "--json",
    ]
    command = ["study", mine, data.samples[0].path.parents[1], "--out", out, *flags]
    command += ["--set", "validate_every=1"]
    printed = json.loads(CliRunner().invoke(app, [*map(str, command)]).stdout)
    assert printed["rows"][1]["differences"]["val"]["count_mae"]["mean"] == gain.mean

    with pytest.raises(WheatedgeError, match="epochs=2, not 3"):
        wheatedge.run_study(mine, data, out, epochs=3, **options)
    fewer = tuple(each for each in data.samples if each is not data.split("train").samples[0])
    with pytest.raises(WheatedgeError, match="train_images=4, not 3"):
        wheatedge.run_study(mine, replace(data, samples=fewer), out, **options)
    *others, last = data.samples
    replaced = replace(data, samples=(*others, replace(last, path=others[0].path)))
    with pytest.raises(WheatedgeError, match="photos have been replaced"):
        wheatedge.run_study(mine, replaced, out, **options)
    untested = replace(data, samples=tuple(each for each in data.samples if each.split != "test"))
    assert list(wheatedge.run_study(mine, untested, out, **options).rows[0].scores) == ["val"]


def test_arms_trained_apart_or_at_once_share_one_report(mine, data, tmp_path):
    out = tmp_path / "out"
    assert (
        len(wheatedge.run_study(mine, data, out, seeds=2, arms=["fpn"], jobs=2, **SMALL).rows) == 1
    )
    options = {"seeds": 2, "arms": ["plain"], "score_on": data.split("val"), **SMALL}
    report = wheatedge.run_study(mine, data, out, **options)
    plain, fpn = report.rows
    for split in ("val", "other"):
        gain = fpn.scores[split]["count_mae"].mean - plain.scores[split]["count_mae"].mean
        assert fpn.differences[split]["count_mae"].mean == pytest.approx(gain)
        assert fpn.differences[split]["count_mae"].as_difference() in str(report)
    assert [(row.arm, row.paper) for row in report.rows] == [("plain", None), ("fpn", 0.9)]
    assert report.rows[1].parameters > report.rows[0].parameters


def test_the_papers_protocol_brings_its_optimiser_and_split(data, tmp_path):
    options = {"seeds": 1, "epochs": 1, "arms": ["fpn"], "models": ["wh-detr-n"], **SMALL}
    report = wheatedge.run_study("neck", data, tmp_path, paper=True, **options)
    run = json.loads((tmp_path / "wh-detr-n/fpn/seed-0/settings.json").read_text())
    assert (run["settings"]["optimizer"], run["settings"]["schedule"]) == ("adam", "cosine")
    assert (run["data"]["train_images"], run["data"]["val_images"]) == (5, 2)
    assert "split at random" in report.set_up


def test_weights_that_cannot_be_had_stop_a_study_before_it_trains(data, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(FCOS, "_fetch_coco", offline)
    with pytest.raises(WheatedgeError, match="--weights imagenet"):
        wheatedge.run_study("masking", data, tmp_path, models=["wh-detr-n", "fcos"], size=128)
    assert not list(tmp_path.iterdir())


def test_another_models_earlier_runs_do_not_spoil_a_report(data, tmp_path):
    (tmp_path / "one.toml").write_text("[arms.only]")
    options = {"seeds": 1, "epochs": 1, "size": 128, "quiet": True}
    wheatedge.run_study(tmp_path / "one.toml", data, tmp_path, models=["bundled"], **options)
    report = wheatedge.run_study(tmp_path / "one.toml", data, tmp_path, weights="random", **options)
    assert [row.model for row in report.rows] == ["wh-detr-n"]


def test_a_study_of_the_large_model_under_its_former_optimiser_still_opens(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(FeatureBackbone, "load_pretrained", lambda *_: None)  # A download.
    (study := tmp_path / "one.toml").write_text(
        '[arms.only]\nmodel = "wh-detr-l"\nnetwork = { backbone = "resnet18", decoder_layers = 1 }'
    )
    options = {"epochs": 1, "size": 128, "quiet": True}
    former = {"optimizer": "adamw", "learning_rate": 2e-4, "backbone_rate": 0.1}
    first = wheatedge.run_study(study, data, tmp_path, seeds=1, **options, **former)
    again = wheatedge.run_study(study, data, tmp_path, seeds=1, **options)
    assert again.rows[0].scores["val"]["ap50"].mean == first.rows[0].scores["val"]["ap50"].mean
    with pytest.raises(WheatedgeError, match="an earlier wh-detr-l"):
        wheatedge.run_study(study, data, tmp_path, seeds=2, **options)


def test_another_report_is_never_replaced(mine, data, tmp_path):
    (tmp_path / "study.txt").write_text("the user's own")
    with pytest.raises(WheatedgeError, match="not this study's"):
        wheatedge.run_study(mine, data, tmp_path, **SMALL)


def test_a_baseline_is_not_given_arms_that_it_would_ignore(data, tmp_path):
    with pytest.raises(WheatedgeError, match="loss of its own"):
        wheatedge.run_study("loss", data, tmp_path, models=["fcos"], **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": ["nope"]}, "plain, fpn"),
        ({"models": ["../yolo"]}, "wh-detr-n"),
        ({"models": ["fcos"]}, "Only a wh-detr preset"),
        ({"weights": "coco"}, "imagenet or random"),
        ({"network": {"width": 60}}, "multiple"),
        ({"seed": 1}, "--seeds"),
        ({"paper": True}, "no paper"),
    ],
)
def test_a_fault_in_any_arm_is_found_before_training(options, message, mine, data, tmp_path):
    with pytest.raises(WheatedgeError, match=message):
        wheatedge.run_study(mine, data, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_list_needs_no_data():
    result = CliRunner().invoke(app, ["study", "--list"])
    assert result.exit_code == 0
    assert all(f"{name}: " in result.stdout for name in shipped())
