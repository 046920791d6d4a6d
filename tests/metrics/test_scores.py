import json
from collections import defaultdict
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.metrics.cases import found, grid, noisy_model, truth
from wheatedge import load_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.metrics.matching import match
from wheatedge.metrics.scores import precision_recall_curve, score, score_by_domain


def xywh(box):
    x1, y1, x2, y2 = map(float, box)
    return [x1, y1, x2 - x1, y2 - y1]


def rows(images):
    return [
        {"image_id": image, "category_id": int(label), "bbox": xywh(box)}
        for image, item in enumerate(images)
        for box, label in zip(item.boxes_xyxy, item.labels, strict=True)
    ]


def as_coco(samples, classes):
    return {
        "info": {},
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in range(len(samples))],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [
            {**row, "id": key, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
            for key, row in enumerate(rows(samples), 1)
        ],
    }


def pycocotools_precision(detections, document):
    labels = COCO()
    labels.dataset = document
    labels.createIndex()
    scores = np.concatenate([item.scores for item in detections]).tolist()
    results = [{**row, "score": s} for row, s in zip(rows(detections), scores, strict=True)]
    evaluator = COCOeval(labels, labels.loadRes(results), "bbox")
    evaluator.params.maxDets, evaluator.params.areaRng = [10_000], [[0, 1e10]]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., 0, 0]


def stated_ada(detections, samples, threshold):
    accuracies = defaultdict(list)
    for detected, sample in zip(detections, samples, strict=True):
        kept, truths, hit = detected.above(threshold), list(map(xywh, sample.boxes_xyxy)), set()
        for box in kept.boxes_xyxy if truths else ():
            overlaps = mask.iou([xywh(box)], truths, [0] * len(truths))[0]
            if overlaps.max() >= 0.5:
                hit.add(overlaps.argmax())
        tp, fp, fn = len(hit), len(kept) - len(hit), len(truths) - len(hit)
        accuracies[sample.domain].append(tp / (tp + fp + fn) if tp + fp + fn else 1)
    return np.mean([np.mean(values) for values in accuracies.values()])


@pytest.mark.parametrize(("seed", "classes"), [(0, 1), (1, 1), (2, 3)])
def test_ap_equals_pycocotools(seed, classes):
    detections, samples = noisy_model(seed, classes=classes)
    expected = pycocotools_precision(detections, as_coco(samples, classes))
    scores = score(detections, samples, 0.5)
    assert 0.1 < scores.ap < scores.ap50 < 0.9
    assert (scores.ap50, scores.ap) == pytest.approx((expected[0].mean(), expected.mean()))
    curve = precision_recall_curve(detections, samples)
    np.testing.assert_allclose(curve.precision, expected[0].mean(axis=1))


def test_crowd_regions_are_ignored_as_pycocotools_ignores_them(tmp_path):
    detections, samples = noisy_model(0, classes=2)
    document = as_coco(samples, 2)
    for row in document["annotations"][::9]:
        row.update(iscrowd=1, bbox=[*row["bbox"][:2], 180, 150])
    for image in document["images"]:
        Image.new("RGB", (600, 600), image["id"] * 30).save(tmp_path / image["file_name"])
    (tmp_path / "test.json").write_text(json.dumps(document))
    read = load_dataset(tmp_path).samples
    scores, expected = score(detections, read, 0.5), pycocotools_precision(detections, document)
    assert (scores.ap50, scores.ap) == pytest.approx((expected[0].mean(), expected.mean()))
    assert scores.ap50 > score(detections, [replace(s, crowds=None) for s in read], 0.5).ap50 + 0.03


def test_a_crowd_region_excuses_only_false_boxes_of_its_class():
    sample = replace(truth(grid(1)), crowds=truth([[0, 0, 20, 60]]))
    scores = score([found(grid(4), labels=[0, 0, 1, 0])], [sample], 0.5)
    assert (scores.recall, scores.precision, scores.count_bias) == (1, 1 / 3, 2)


@pytest.mark.parametrize(("seed", "threshold"), [(0, 0.0), (1, 0.3), (2, 0.57), (3, 1.0)])
def test_ada_follows_its_definition(seed, threshold):
    detections, samples = noisy_model(seed)
    expected = stated_ada(detections, samples, threshold)
    assert score(detections, samples, threshold).ada == pytest.approx(expected)


@pytest.mark.parametrize("heads", [1, 190, 2000])
def test_perfect_boxes_score_one(heads):
    scores = score([found(grid(heads))], [truth(grid(heads))], 0.5)
    assert [scores.ap50, scores.ap, scores.ada, scores.precision, scores.recall] == [1] * 5
    assert scores.count_mae == 0


def test_a_repeat_does_not_fall_back_on_a_neighbour():
    sample = truth([[0, 0, 10, 10], [1, 0, 11, 10]])
    matches = match(found([[0, 0, 10, 10]] * 2, [0.6, 0.9]), sample)
    assert matches.hits.tolist() == [False, True]
    assert matches.missed.tolist() == [False, True]


def test_a_hit_needs_half_overlap_and_the_class():
    detections = found([[0, 0, 10, 5], [20, 0, 30, 4.9], [40, 0, 50, 10]], labels=[0, 0, 1])
    sample = truth([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    assert match(detections, sample).hits.tolist() == [True, False, False]


def test_a_class_with_no_boxes_does_not_enter_ap():
    scores = score([found(grid(3), labels=[2, 2, 0])], [truth(grid(2), [2, 2])], 0.5)
    assert (scores.ap, scores.precision) == (1, pytest.approx(2 / 3))


def test_count_errors():
    samples = [truth(grid(count)) for count in (10, 20, 30)]
    scores = score([found(grid(count)) for count in (12, 20, 26)], samples, 0.5)
    assert (scores.count_mae, scores.count_bias) == pytest.approx((2, -2 / 3))
    assert scores.count_rmse == pytest.approx((20 / 3) ** 0.5)
    assert scores.count_relative_rmse == pytest.approx(scores.count_rmse / 20)
    assert scores.count_r2 == pytest.approx(1 - 20 / 200)


def test_domains_with_nothing_on_either_side_stay_valid_json():
    samples = [truth(domain="bare"), truth(domain="weeds"), truth(grid(4), domain="missed")]
    detections = [found(grid(1), 0.1), found(grid(2)), found()]
    domains = score_by_domain(detections, samples, 0.5)
    assert {name: (s.ada, s.ap50) for name, s in domains.items()} == {
        "bare": (1, 1),
        "missed": (0, 0),
        "weeds": (0, 0),
    }
    overall = score(detections, samples, 0.5)
    assert overall.ada == pytest.approx(1 / 3)
    for scores in (overall, *domains.values()):
        assert json.loads(json.dumps(asdict(scores), allow_nan=False)) == asdict(scores)


def test_no_images_is_an_error():
    with pytest.raises(WheatedgeError, match="no images"):
        score([], [], 0.5)
