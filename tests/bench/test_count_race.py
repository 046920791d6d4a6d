import numpy as np
import pytest
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import Dataset, Detector
from wheatedge.bench.count import race
from wheatedge.bench.count_scale import measure_drift
from wheatedge.bench.peers import keep_peers_offline
from wheatedge.data.dataset import Sample
from wheatedge.evaluation.degradations import DEGRADATIONS


@pytest.fixture
def dataset(tmp_path):
    samples = []
    for seed in range(12):
        image, boxes = draw_blobs(256, 256, seed=seed)
        Image.fromarray(image).save(path := tmp_path / f"{seed}.png")
        samples.append(Sample(path, boxes, np.zeros(len(boxes), np.int64), split="val"))
    return Dataset(tuple(samples), ("blob",))


@pytest.mark.parametrize(
    ("grid", "name", "tiles"), [((2, 2), "SAHI", 9), ((1, 1), "Ultralytics' predict", 1)]
)
def test_the_real_peers_are_raced_on_the_same_tiles(
    dataset, tmp_path, monkeypatch, grid, name, tiles
):
    keep_peers_offline()
    pytest.importorskip("sahi")
    ultralytics = pytest.importorskip("ultralytics")
    ultralytics.YOLO("yolo11n.yaml").save(tmp_path / "random.pt")
    monkeypatch.setattr("wheatedge.bench.count.open_runtime", lambda path, photos: BlobRuntime())
    few = Dataset(dataset.samples[:4], dataset.class_names)
    ours, peer = race(tmp_path / "blobs.safetensors", few, "val", 2, grid, [tmp_path / "random.pt"])
    assert peer.name == f"{name} with random"
    assert (ours.count_mae, peer.count_mae) == (0, 25 * grid[0] * grid[1])
    assert tiles == peer.passes_per_photo <= ours.passes_per_photo
    assert all(0 < result.share_outside_network < 1 for result in (ours, peer))


def test_stitched_and_resized_blobs_count_as_they_do_alone(dataset):
    drifts = measure_drift(Detector(BlobRuntime()), dataset.samples)
    assert [drift.errors for drift in drifts if drift.photo not in DEGRADATIONS] == [[0]] * 8
    assert {drift.photo: drift.errors for drift in drifts}["a tenth of the light"] == [-1]
