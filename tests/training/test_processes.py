"""The command line in processes of its own: two under torchrun, and one with no network."""

import json
import os
import subprocess
import sys

import pytest

import wheatedge
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.evaluation.scoring import predict
from wheatedge.metrics.scores import score
from wheatedge.training.run_folder import RunFolder

LAUNCH = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)


def test_two_processes_train_and_score_as_one_does(tmp_path):
    data = write_synthetic_dataset(tmp_path / "data", 21, 5, 1, size=128)
    labels = data / "competition_train.csv"
    header, *rows = labels.read_text().splitlines()
    # At two images a batch, some batches then hold no box on either process.
    rows[10:] = ["{0},no_box,{2}".format(*row.split(",")) for row in rows[10:]]
    labels.write_text("\n".join([header, *rows]))

    options = "--size 128 --epochs 12 --batch-size 2 --no-pretrained --set validate_every=6"
    done = python(
        *LAUNCH.split(),
        "-m",
        "wheatedge",
        "train",
        data,
        "--out",
        tmp_path / "run",
        *options.split(),
    )
    assert done.returncode == 0, done.stderr
    assert "on the CPU, in 2 processes" in done.stderr

    shared = json.loads((tmp_path / "run/validation.json").read_text())
    detector = wheatedge.Detector(tmp_path / "run/model.safetensors", scale=1)
    samples = wheatedge.load_dataset(data).split("val").samples
    alone = score(predict(detector, samples), samples, detector.threshold)
    assert shared["images"] == 5
    assert shared["ap50"] > 0
    for name in ("ap50", "ada", "count_mae"):
        assert shared[name] == pytest.approx(getattr(alone, name), abs=1e-4)


@pytest.mark.slow
def test_a_run_of_one_process_is_not_resumed_by_two(field, tmp_path, monkeypatch):
    log = RunFolder.log
    monkeypatch.setattr(RunFolder, "log", lambda *args: sys.exit() if args[1][1:] else log(*args))
    with pytest.raises(SystemExit):
        wheatedge.train(field, tmp_path, size=128, epochs=3, pretrained=False, device="cpu")
    options = f"--size 128 --epochs 3 --no-pretrained --resume --out {tmp_path}".split()
    done = python(*LAUNCH.split(), "-m", "wheatedge", "train", field, *options)
    assert "the number of processes that the run began with" in done.stderr
    assert (tmp_path / "checkpoint.pt").exists()


def test_a_terminated_run_does_not_report_success(field, tmp_path):
    options = f"--size 128 --epochs 1000 --no-pretrained --out {tmp_path}".split()
    command = [sys.executable, "-m", "wheatedge", "train", field, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Loader("))
        process.terminate()
        assert "--resume" in process.stderr.read()
    assert process.returncode == 143


def test_missing_pretrained_weights_stop_the_run(field, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = python("-m", "wheatedge", "train", field, "--out", tmp_path / "run", **offline)
    assert done.returncode == 1
    assert "--weights random" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()
