import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.loader.devices import DEVICES, needs_gpu
from wheatedge import WheatedgeError, load_dataset
from wheatedge.bench.loader import parts, race, report
from wheatedge.bench.loader.contenders import CONTENDERS, OURS, choose
from wheatedge.bench.loader.workload import Workload, stage
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.loader import disk


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return write_synthetic_dataset(tmp_path_factory.mktemp("field"), 4, 1, 1, size=128)


def images_of(batch):
    images = batch["img"] if isinstance(batch, dict) else batch[0]
    return images if torch.is_tensor(images) else np.array(images.as_cpu().as_tensor())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("name", [name for name in CONTENDERS if OURS not in name])
def test_each_peer_makes_a_whole_epoch_at_the_size_asked(field, tmp_path, name, cached, device):
    if not CONTENDERS[name].installed():
        pytest.skip(f"{name} is not installed")
    keep_peers_offline()
    staged = stage(load_dataset(field).split("train"), tmp_path, "png")
    gpu = device == "cuda" and CONTENDERS[name].uses_gpu
    batches = CONTENDERS[name].build(Workload(staged, 64, 3, cached, 1, gpu))
    for _ in range(2):
        shapes = [images_of(batch).shape for batch in batches]
        assert [shape[0] for shape in shapes] == [3, 1]
        assert all(sorted(shape[1:]) == [3, 64, 64] for shape in shapes)


def test_the_command_prints_only_json_and_draws_its_chart(field, tmp_path, monkeypatch):
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / "cache"))
    options = "--size 64 --seconds 0 --disk second-run --disk cold --peer torchvision --device cpu"
    command = ["-m", "wheatedge", "bench", "loader", field, *options.split()]
    command += ["--json", "--chart", tmp_path / "race.png"]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    comparison, cold = json.loads(result.stdout)["comparisons"]
    assert (comparison["disk"], cold["disk"]) == ("second-run", "cold")
    assert not disk.stored()  # The race keeps its own.
    ours, peer = comparison["results"]
    assert (ours["name"], peer["name"]) == (OURS, "torchvision") and "mosaic" in peer["lacks"]
    assert comparison["over_best_cpu_peer"] > 0
    assert comparison["over_best_gpu_peer"] is None and (tmp_path / "race.png").exists()


@pytest.mark.skipif(not CONTENDERS["ultralytics"].installed(), reason="needs Ultralytics")
@pytest.mark.filterwarnings("ignore")
def test_ultralytics_gets_its_own_disk_cache(field, tmp_path):
    keep_peers_offline()
    staged = stage(load_dataset(field).split("train"), tmp_path, "png")
    CONTENDERS["ultralytics"].build(Workload(staged, 64, 3, False, 1, False, "cold"))
    assert len(list(tmp_path.rglob("*.npy"))) == 4


def test_the_lead_is_over_the_best_peer_of_each_kind_and_never_over_ourselves(tmp_path, figures):
    rates = {OURS: 600, f"{OURS}-field": 900, "torchvision": 100, "ultralytics": 200, "dali": 400}
    results = [
        race.LoaderResult(name, CONTENDERS[name].uses_gpu, rate, 0, 0, "")
        for name, rate in rates.items()
    ]
    assert (race._lead(results, on_gpu=False), race._lead(results, on_gpu=True)) == (3, 1.5)
    comparison = race.Comparison("jpeg", True, 64, 2, results, 3, 1.5)
    report.save_chart([comparison], "a CPU", tmp_path / "race.png")
    (axes,) = figures[0].axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert dict(zip(names, [bar.get_width() for bar in axes.patches], strict=True)) == rates


def test_an_unknown_peer_is_refused():
    with pytest.raises(WheatedgeError, match="albumentations"):
        choose(["albumen"], gpu=False)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_the_render_kernel_is_timed_against_a_copy(device):
    figures = parts.gpu_render_share()
    # Only a timing that did not wait for the GPU would pass any card's memory bandwidth.
    assert 0 < figures["render_gb_per_s"] < figures["copy_gb_per_s"] < 20_000
