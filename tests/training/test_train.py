"""Whole runs, from random weights on a small synthetic field."""

import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import wheatedge
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.scoring import predict
from wheatedge.model.backbones.features import FeatureBackbone
from wheatedge.model.baselines.base import Baseline
from wheatedge.model.build import build
from wheatedge.model.file import load_model, load_network, save_model
from wheatedge.training.loop import step
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.settings.start import load_tuned

SMALL = {"size": 128, "pretrained": False, "quiet": True}


def history(folder):
    with (folder / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def press_ctrl_c(_):
    raise KeyboardInterrupt


def after_steps(monkeypatch, steps, fault):
    """Let `fault` change each loss from this step on."""
    real, calls = step.losses, iter(range(10**6))
    monkeypatch.setattr(
        step, "losses", lambda *args: real(*args) if next(calls) < steps else fault(real(*args))
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    data = write_synthetic_dataset(folder / "data", 96, 6, 1, size=256)
    wheatedge.train(data, folder / "run", epochs=10, **SMALL | {"size": 256})
    return folder / "run"


def test_it_learns_to_find_heads(run):
    assert json.loads((run / "validation.json").read_text())["ap50"] > 0.5


def test_the_run_folder_explains_itself(run):
    assert {path.name for path in run.iterdir()} == {
        "curves.png",
        "metrics.csv",
        "model.safetensors",
        "precision_recall.png",
        "settings.json",
        "tensorboard",
        "validation.json",
        "worst.jpg",
    }
    assert len(history(run)) == 10
    board = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [e.value for e in board] == pytest.approx([float(row["loss"]) for row in history(run)])
    assert json.loads((run / "settings.json").read_text())["versions"]["torch"] in torch.__version__
    info = load_model(run / "model.safetensors")[1]
    assert info.threshold == json.loads((run / "validation.json").read_text())["threshold"]
    assert info.usual["threshold"] == info.threshold
    assert (info.input_size, info.source_size, info.trained) == (256, (256, 256), True)


def test_a_finished_run_is_never_replaced_unasked(run, field):
    before = (run / "model.safetensors").read_bytes()
    with pytest.raises(WheatedgeError, match="--overwrite"):
        wheatedge.train(field, run, epochs=1, **SMALL)
    with pytest.raises(WheatedgeError, match="finished"):
        wheatedge.train(field, run, epochs=1, resume=True, **SMALL)
    with pytest.raises(WheatedgeError):
        wheatedge.train(field / "missing", run, epochs=1, overwrite=True, **SMALL)
    assert (run / "model.safetensors").read_bytes() == before


def test_other_files_in_the_folder_are_never_replaced_unasked(field, tmp_path):
    (tmp_path / "metrics.csv").write_text("the user's own")
    with pytest.raises(WheatedgeError, match=r"metrics\.csv already exists"):
        wheatedge.train(field, tmp_path, epochs=1, **SMALL)
    assert (tmp_path / "metrics.csv").read_text() == "the user's own"


def test_fine_tuning_keeps_what_it_knows_of_a_class_by_name(run):
    tuned, info = load_model(run / "model.safetensors")
    wider = build(info.architecture, classes=2)
    load_tuned(wider, str(run), ("weed", *info.class_names))
    assert torch.equal(wider.dense.score.weight[1], tuned.dense.score.weight[0])
    assert torch.equal(wider.dense.score.weight[0], tuned.dense.score.weight[0])
    assert torch.equal(wider.neck.laterals[0][0].weight, tuned.neck.laterals[0][0].weight)


def test_fine_tuning_that_only_does_harm_keeps_the_starting_weights(run, tmp_path, capsys):
    start = run / "model.safetensors"
    tuned = wheatedge.train(run.parent / "data", tmp_path, start, epochs=1, learning_rate=0.3)
    torch.testing.assert_close(load_file(tuned), load_file(start), atol=0, rtol=0)
    assert load_model(tuned)[1] == load_model(start)[1]
    scores = wheatedge.evaluate(start, run.parent / "data", "val").overall
    said = capsys.readouterr().err
    assert f"The start: val AP50 {scores.ap50:.3f}, ADA {scores.ada:.3f}" in said
    assert "No epoch clearly beat" in said
    options = {"epochs": 1, "learning_rate": 0.3, "keep": "last", "overwrite": True}
    last = wheatedge.train(run.parent / "data", tmp_path, start, **options)
    assert not torch.equal(*(load_file(each)["dense.score.weight"] for each in (last, start)))


def test_fine_tuning_replaces_a_start_that_is_clearly_worse(run, tmp_path, capsys):
    network, info = load_model(run)
    # A fault that training is sure to mend, since it measures these statistics afresh.
    norm = network.neck.laterals[0][1]
    norm.running_mean += 10 * norm.running_var.sqrt()
    save_model(network, replace(info, threshold=0.99), start := tmp_path / "blind.safetensors")
    data = wheatedge.load_dataset(run.parent / "data")
    few = replace(data, samples=data.split("train").samples[:12] + data.split("val").samples)
    options = {"epochs": 25, "validate_every": 25, "learning_rate": 1e-5}
    tuned = wheatedge.train(few, tmp_path / "run", start, **options)
    scores = wheatedge.evaluate(tuned, few).overall
    assert wheatedge.evaluate(start, few).overall.ada == 0
    assert scores.ada > 0.1
    moved = load_file(tuned)["dense.score.weight"] - network.dense.score.weight
    assert 0 < moved.abs().max() < 1e-3
    assert (
        f"The result: val AP50 {scores.ap50:.3f}, ADA {scores.ada:.3f}" in capsys.readouterr().err
    )


def test_fine_tuning_learns_other_classes(run, tmp_path):
    data = wheatedge.load_dataset(run.parent / "data")
    samples = [
        replace(
            s, labels=(np.diff(s.boxes_xyxy[:, ::2]) > np.diff(s.boxes_xyxy[:, 1::2]))[:, 0] * 1
        )
        for s in data.samples
    ]
    data = replace(data, samples=tuple(samples), class_names=("upright", "lying"))
    weights = wheatedge.train(
        data, tmp_path, run / "model.safetensors", epochs=5, recipe="none", quiet=True
    )
    detector = wheatedge.Detector(weights)
    found = predict(detector, data.split("val").samples)
    assert detector.info.class_names == ("upright", "lying")
    assert detector.info.input_size == 256
    assert {label for each in found for label in each.above(detector.threshold).labels} == {0, 1}
    assert json.loads((tmp_path / "validation.json").read_text())["ap50"] > 0.3


def test_a_resumed_run_ends_with_an_unbroken_ones_weights(field, tmp_path, monkeypatch):
    options = {"epochs": 4, "validate_every": 2, "accumulate": 2, "denoising": 8, **SMALL}
    unbroken = wheatedge.train(field, tmp_path / "unbroken", **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_steps(patch, 10, press_ctrl_c)
        wheatedge.train(field, tmp_path / "broken", **options)
    (tmp_path / "broken/.checkpoint.1.partial.pt").write_bytes(b"a save that a kill cut short")
    with pytest.raises(WheatedgeError, match="--resume"):
        wheatedge.train(field, tmp_path / "broken", **options)
    with pytest.raises(WheatedgeError, match="epochs=4, not 5"):
        wheatedge.train(field, tmp_path / "broken", resume=True, **options | {"epochs": 5})

    moved = shutil.copytree(field, tmp_path / "moved", copy_function=shutil.copy)
    photo = wheatedge.load_dataset(moved).split("train").samples[0].path
    content = photo.read_bytes()
    Image.open(photo).rotate(180).save(photo)
    with pytest.raises(WheatedgeError, match="photos have been replaced"):
        wheatedge.train(moved, tmp_path / "broken", resume=True, **options)
    photo.write_bytes(content)
    with RunFolder(tmp_path / "broken").held(), pytest.raises(WheatedgeError, match="Another run"):
        wheatedge.train(field, tmp_path / "broken", overwrite=True, **options)

    resumed = wheatedge.train(moved, tmp_path / "broken", resume=True, **options)
    torch.testing.assert_close(load_file(resumed), load_file(unbroken), atol=0, rtol=0)
    losses = [[row["loss"] for row in history(path.parent)] for path in (resumed, unbroken)]
    assert losses[0] == losses[1]
    assert not list(resumed.parent.glob(".*"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device to write to")
@pytest.mark.parametrize("name", ["checkpoint.pt", "model.safetensors", "curves.png", "worst.jpg"])
def test_a_full_disk_is_one_sentence(name, field, tmp_path, monkeypatch):
    stem, suffix = name.split(".")
    partial = tmp_path / f".{stem}.{os.getpid()}.partial.{suffix}"
    after_steps(monkeypatch, 2, lambda parts: partial.symlink_to("/dev/full") or parts)
    with pytest.raises(WheatedgeError, match="disk is full"):
        wheatedge.train(field, tmp_path, epochs=2, validate_every=1, **SMALL)
    assert not (tmp_path / name).exists()


def test_a_loss_that_turns_nan_keeps_the_good_model(field, tmp_path, monkeypatch):
    after_steps(monkeypatch, 3, lambda parts: parts._replace(score=parts.score * torch.nan))
    with pytest.raises(WheatedgeError, match="NaN"):
        wheatedge.train(field, tmp_path, epochs=50, validate_every=1, batch_size=1, **SMALL)
    assert all(each.isfinite().all() for each in load_file(tmp_path / "model.safetensors").values())


def test_early_stopping_ends_a_run_that_does_not_improve(field, tmp_path):
    options = {"learning_rate": 0, "patience": 1}
    wheatedge.train(field, tmp_path, epochs=50, **options, **SMALL)
    assert len(history(tmp_path)) < 10


def test_the_clock_ends_a_run_and_mixed_precision_trains(field, tmp_path):
    weights = wheatedge.train(field, tmp_path, minutes=0.01, precision="bf16-mixed", **SMALL)
    assert load_file(weights)["decoder.layers.0.score.weight"].any()  # It starts at zero.
    assert np.isfinite(float(history(tmp_path)[-1]["loss"]))
    assert load_model(weights)[1].trained


def test_the_large_preset_trains_with_a_last_batch_of_one_small_image(field, tmp_path):
    data = wheatedge.load_dataset(field)
    few = replace(data, samples=(*data.split("train").samples[:3], data.split("val").samples[0]))
    weights = wheatedge.train(few, tmp_path, "wh-detr-l", epochs=1, **SMALL)
    assert float(history(tmp_path)[-1]["loss_denoising"]) > 0
    assert load_model(weights)[0].architecture.decoder_layers == 6


def test_the_large_preset_tunes_a_pretrained_backbone_gently(field, tmp_path, monkeypatch):
    start = {}

    def load(backbone, _):  # In place of a download.
        start.update({name: value.clone() for name, value in backbone.state_dict().items()})

    monkeypatch.setattr(FeatureBackbone, "load_pretrained", load)
    network = ["backbone=resnet18", "decoder_layers=1"]
    options = {"size": 128, "epochs": 1, "quiet": True, "network": network}
    model = load_model(wheatedge.train(field, tmp_path, "wh-detr-l", **options))[0]
    moved = {name: (w - start[name]).abs().max() for name, w in model.backbone.state_dict().items()}
    assert not any(change for name, change in moved.items() if "running" in name)
    assert 0 < moved["network.conv1.weight"] < 1e-3
    assert model.neck.laterals[0][1].running_mean.any()


@pytest.mark.parametrize("weights", ["imagenet", "random"])
def test_a_baseline_keeps_only_pretrained_statistics(weights, field, tmp_path, monkeypatch):
    monkeypatch.setattr(Baseline, "load_imagenet", lambda _: None)  # A download.
    data = wheatedge.load_dataset(field)
    few = replace(data, samples=(*data.split("train").samples[:2], data.split("val").samples[0]))
    path = wheatedge.train(few, tmp_path, "fcos", size=128, epochs=1, quiet=True, weights=weights)
    state = load_network(path)[0].backbone.state_dict()
    moved = {bool(means.any()) for name, means in state.items() if "running_mean" in name}
    assert moved == {weights == "random"}


def test_a_val_split_without_boxes_is_refused(field, tmp_path):
    data = wheatedge.load_dataset(field)
    bare = data.split("val").samples[0]
    bare = replace(bare, boxes_xyxy=bare.boxes_xyxy[:0], labels=bare.labels[:0])
    with pytest.raises(WheatedgeError, match="val split has no boxes"):
        wheatedge.train(
            replace(data, samples=(*data.split("train").samples, bare)), tmp_path, **SMALL
        )


@pytest.mark.parametrize("protocol", ["wh-detr-paper", "bboxcut-paper"])
def test_the_papers_protocols_train(protocol, field, tmp_path):
    wheatedge.train(field, tmp_path, protocol=protocol, epochs=1, **SMALL)
    assert json.loads((tmp_path / "settings.json").read_text())["settings"]["optimizer"] == "adam"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 500}, "multiple of 32"),
        ({"epochs": 1, "minutes": 1}, "not both"),
        ({"epochs": 0}, "epochs must be"),
        ({"model": "yolo"}, "wh-detr-n"),
        ({"device": "tpu"}, "auto, cpu"),
        ({"teacher": "model.onnx"}, "teacher_weight=0"),
        ({"teacher": "absent.safetensors"}, "no model file"),
        ({"teacher": "bundled", "model": "wh-detr-l"}, "guides a wh-detr-n"),
        ({"resume": True}, "no run to resume"),
        ({"learning_rat": 1}, "learning_rate"),
    ],
)
def test_bad_options_get_one_sentence(options, message, field, tmp_path):
    with pytest.raises(WheatedgeError, match=message):
        wheatedge.train(field, tmp_path / "run", **SMALL | options)
    assert not (tmp_path / "run").exists()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("preset", ["wh-detr-n", "wh-detr-s", "wh-detr-l"])
@pytest.mark.parametrize("precision", ["auto", "16-mixed"])
def test_every_preset_trains_on_a_gpu(preset, precision, field, tmp_path):
    wheatedge.train(field, tmp_path, preset, epochs=30, precision=precision, **SMALL)
    assert float(history(tmp_path)[-1]["loss"]) < float(history(tmp_path)[0]["loss"])


def test_a_fine_tune_resumes_after_its_start_is_gone(run, field, tmp_path, monkeypatch):
    start = shutil.copytree(run, tmp_path / "start")
    options = {"epochs": 2, "validate_every": 1, "size": 128, "quiet": True}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_steps(patch, 4, press_ctrl_c)
        wheatedge.train(field, tmp_path / "run", start, recipe="field", **options)
    shutil.rmtree(start)
    wheatedge.train(field, tmp_path / "run", start, resume=True, **options)
    assert [row["epoch"] for row in history(tmp_path / "run")] == ["1", "2"]
    assert json.loads((tmp_path / "run/settings.json").read_text())["recipe"]["p_tone"] > 0


def test_a_run_on_unlabelled_photos_resumes_without_its_teacher(run, field, tmp_path, monkeypatch):
    teacher, out = shutil.copytree(run, tmp_path / "teacher"), tmp_path / "run"
    photos = sorted((run.parent / "data/images").iterdir())[:3]
    options = {"unlabelled": photos, "teacher": teacher, "epochs": 2, "validate_every": 1, **SMALL}
    options["teacher_weight"] = 0
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_steps(patch, 4, press_ctrl_c)
        wheatedge.train(field, out, **options)
    labels = json.loads((out / "model_labels.json").read_text())
    counts = map(len, wheatedge.Detector(teacher)(photos))
    assert [len(labels[str(photo)][0]) for photo in photos] == list(counts)
    shutil.rmtree(teacher)
    wheatedge.train(field, out, resume=True, **options)
    assert [row["epoch"] for row in history(out)] == ["1", "2"]
    assert json.loads((out / "settings.json").read_text())["data"]["train_images"] == 13 + 3


def test_a_student_comes_closer_to_its_teachers_and_resumes_only_with_them(
    run, field, tmp_path, monkeypatch
):
    options = {"epochs": 6, "validate_every": 1, **SMALL}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_steps(patch, 4, press_ctrl_c)
        wheatedge.train(field, tmp_path, teacher=[run, run], **options)
    with pytest.raises(WheatedgeError, match="teachers"):
        wheatedge.train(field, tmp_path, resume=True, **options)
    wheatedge.train(field, tmp_path, teacher=[run, run], resume=True, **options)
    distances = [float(row["loss_distillation"]) for row in history(tmp_path)]
    assert 0 < distances[-1] < distances[0]


def test_a_new_run_removes_only_the_files_that_the_last_one_wrote(field, tmp_path):
    wheatedge.train(field, tmp_path, epochs=1, **SMALL)
    (ours,) = (tmp_path / "tensorboard").iterdir()
    theirs = [tmp_path / "tensorboard/events.out.tfevents.1.x", tmp_path / ".notes.1.partial.txt"]
    for path in theirs:
        path.touch()
    wheatedge.train(field, tmp_path, epochs=1, overwrite=True, **SMALL)
    assert not ours.exists()
    assert all(path.exists() for path in theirs)


def test_the_vit_preset_trains_on_several_sets_and_empty_photos(field, tmp_path):
    more = write_synthetic_dataset(tmp_path / "more", 2, 1, 1, size=160)
    Image.new("RGB", (90, 70), "brown").save(tmp_path / "soil.jpg")
    network = {"backbone": "vit_tiny_patch16_224", "decoder_layers": 1}
    options = {"empty": tmp_path / "soil.jpg", "network": network, "recipe": "field", **SMALL}
    weights = wheatedge.train([field, more], tmp_path / "run", "wh-detr-s", epochs=1, **options)
    assert json.loads((tmp_path / "run/settings.json").read_text())["data"]["train_images"] == 16
    assert load_model(weights)[1].source_size == (128, 128)
