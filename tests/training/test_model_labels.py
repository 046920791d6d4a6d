"""Unlabelled photos, labelled by one model or by several."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from wheatedge import Detections, Detector, WheatedgeError, load_dataset
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.training.data import training_data, with_model_labels
from wheatedge.training.model_labels import fuse, label_photos


def found(*rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))


def test_a_vote_averages_twins_and_halves_what_one_of_two_models_saw():
    first = found([0, 0, 10, 10, 3, 0], [50, 50, 60, 60, 1, 0])
    second = found([2, 0, 12, 10, 1, 0], [50, 50, 60, 60, 2, 1], [1, 0, 11, 10, 0.5, 0])
    fused = fuse([first, second])
    np.testing.assert_allclose(fused.boxes_xyxy[0], [0.5, 0, 10.5, 10])
    assert fused.scores.tolist() == [2, 0.5, 1, 0.25]
    assert fused.labels.tolist() == [0, 0, 1, 0]
    assert fuse([found(), first, found()]).scores.tolist() == pytest.approx([1, 1 / 3])


def test_one_teacher_labels_as_it_counts_and_agrees_with_itself(real_data):
    photos = [sample.path for sample in load_dataset(real_data / "gwhd").split("val").samples[:2]]
    alone, twice = (label_photos(photos, ("ear",), n * ["bundled"], "cpu", print) for n in (1, 2))
    for counted, first, second in zip(Detector()(photos), alone, twice, strict=True):
        np.testing.assert_allclose(first.boxes_xyxy, counted.boxes_xyxy, atol=0.01)
        overlaps = box_iou(*map(torch.from_numpy, (first.boxes_xyxy, second.boxes_xyxy)))
        assert len(first.labels) == len(second.labels) > 10
        assert overlaps.amax(1).min() > 0.99


def test_a_teacher_must_exist_and_know_the_classes(field):
    photos = [load_dataset(field).samples[0].path]
    with pytest.raises(WheatedgeError, match="--teacher"):
        label_photos(photos, ("head",), [], "cpu", print)
    with pytest.raises(WheatedgeError, match="all of the data's classes"):
        label_photos(photos, ("wheat_head", "weed"), ["bundled"], "cpu", print)


def test_only_new_and_readable_photos_are_labelled_and_none_is_used_for_val(field, tmp_path):
    data = load_dataset(field)
    images = write_synthetic_dataset(tmp_path / "more", 1, 1, 0, size=160) / "images"
    (images / "broken.jpg").write_bytes(b"not a photo")
    (images / "copy.jpg").write_bytes(data.split("val").samples[0].path.read_bytes())

    def label(photos, names):
        return label_photos(photos, names, ["bundled"], "cpu", print)

    joined = with_model_labels(training_data(data, unlabelled=[images, field]), label)
    added = joined.samples[len(data) :]
    assert len(added) == 2 * len({sample.path for sample in added}) == 4
    assert {sample.split for sample in added} == {"train"}
    with pytest.raises(WheatedgeError, match="other than the labelled"):
        training_data(data, unlabelled=[field])
