from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from tests.metrics.cases import found, grid, truth
from wheatedge import Dataset, Detector, WheatedgeError, bundled
from wheatedge.data.dataset import Sample
from wheatedge.data.folders import photos_under
from wheatedge.drawing import save_figure
from wheatedge.evaluation.classes import match_classes
from wheatedge.evaluation.plots import plot_confusion
from wheatedge.evaluation.scoring import Evaluation, evaluate_detector


@pytest.fixture
def sample(tmp_path):
    image, boxes = draw_blobs(256, 152)
    Image.fromarray(image).save(tmp_path / "a.png")
    return Sample(tmp_path / "a.png", boxes, np.ones(len(boxes), np.int64))


@pytest.mark.parametrize(
    ("names", "model_names", "labels"),
    [("a", "b", [0]), ("ba", "ab", [1, 0]), ("c", "ab", [None]), ("ab", "b", [None, 0])],
)
def test_classes_are_matched_by_name_unless_each_side_has_one(names, model_names, labels):
    assert match_classes(tuple(names), tuple(model_names)) == labels


def test_labels_are_scored_in_the_models_classes(sample):
    runtime = BlobRuntime()
    runtime.info = replace(runtime.info, class_names=("blob", "weed"))
    result = evaluate_detector(Detector(runtime), Dataset((sample,), ("unused", "blob")))
    assert (result.overall.ap50, result.confusion[0, 0]) == (1, 15)
    with pytest.raises(WheatedgeError, match="class stone"):
        evaluate_detector(Detector(runtime), Dataset((sample,), ("blob", "stone")))


def test_a_one_class_model_is_not_scored_against_a_split_of_weeds(sample):
    with pytest.raises(WheatedgeError, match="class weed"):
        evaluate_detector(Detector(BlobRuntime()), Dataset((sample,), ("blob", "weed")))


def test_each_class_is_scored_alone():
    labels = truth(grid(4), [0, 0, 1, 1])
    result = Evaluation(Dataset((labels,), ("a", "b")), [found(grid(4), labels=[0, 0, 0, 1])], 0.5)
    first, second = result.by_class.values()
    assert (first.precision, first.recall, first.count_bias) == (2 / 3, 1, 1)
    assert (second.precision, second.recall, second.count_bias) == (1, 0.5, -1)


def test_the_confusion_plot_has_labels_down_and_detections_across(tmp_path, figures):
    labels, boxes = truth(grid(4), [0, 0, 1, 1]), found(grid(3), labels=[0, 0, 0])
    plot_confusion(Evaluation(Dataset((labels,), ("a", "b")), [boxes], 0.5), tmp_path / "c.png")
    cells = {text.get_position(): text.get_text() for text in figures[0].axes[0].texts}
    assert cells == {(0, 0): "2\n100.0%", (0, 1): "1\n50.0%", (2, 1): "1\n50.0%"}


def test_tuning_replaces_a_threshold_that_does_not_suit(sample):
    detector, dataset = Detector(BlobRuntime(), threshold=0.99), Dataset((sample,), ("", "blob"))
    assert evaluate_detector(detector, dataset).overall.count_mae == 15
    assert evaluate_detector(detector, dataset, tune=True).overall.count_mae == 0


def test_a_run_folder_serves_as_its_model(tmp_path):
    with pytest.raises(WheatedgeError, match=r"no model file at .*model\.safetensors"):
        Detector(tmp_path)
    weights = bundled.locate("bundled", ".safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(weights)
    assert Detector(tmp_path).threshold == Detector(bundled.locate("bundled")).threshold


def test_saved_figures_are_not_taken_for_photos(tmp_path, sample):
    for suffix in (".png", ".jpg", ".svg", ".pdf"):
        save_figure(Figure((1, 1)), tmp_path / f"plot{suffix}")
    for suffix in (".png", ".jpg"):
        save_figure(np.zeros((9, 9, 3), np.uint8), tmp_path / f"sheet{suffix}")
    assert len(list(tmp_path.iterdir())) == 7
    assert photos_under([tmp_path]).files == [sample.path]
