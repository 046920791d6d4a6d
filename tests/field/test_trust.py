"""Counts that are withheld or marked, with the blob finder."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.field.counting import count
from tests.inference.blobs import SOIL, BlobRuntime, draw_blobs
from wheatedge import Detections, Detector
from wheatedge.data.images import read_image
from wheatedge.inference.source import ArraySource
from wheatedge.inference.trust import judge, with_usual

FIELD, BOXES = draw_blobs(256, 256)
INFO = BlobRuntime().info


def soil(side=256, seed=0):
    clods = np.random.default_rng(seed).integers(0, 60, (side // 4, side // 4, 1), np.uint8)
    return np.array(SOIL, np.uint8) + clods.repeat(4, 0).repeat(4, 1)


def scored(*scores):
    scores = np.resize(np.float32(scores), len(BOXES))
    return Detections(BOXES, scores, np.zeros(len(BOXES), np.int64))


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (FIELD // 100, "dark"),
        (np.random.default_rng(0).integers(0, 30, FIELD.shape, np.uint8), "dark"),
        (np.full_like(FIELD, 255), "blown out"),
        (cv2.GaussianBlur(FIELD // 2, (0, 0), 10), "blurred"),
        (120 + FIELD // 100, "hardly any detail"),
        (np.zeros((1, 1, 3), np.uint8), "dark"),
    ],
)
@pytest.mark.parametrize("scale", [None, 0.5])
def test_a_photo_that_shows_nothing_has_no_count(image, reason, scale):
    judged = Detector(BlobRuntime(), scale=scale).judge(image)
    assert (judged.count, judged.withheld) == (None, reason)


@pytest.mark.parametrize("layout", ["coco", "yolo"])
def test_a_run_with_no_count_at_all_finishes_without_labels(tmp_path, layout):
    Image.new("RGB", (256, 256)).save(tmp_path / "cap.png")
    assert count(tmp_path, tmp_path, labels=layout).withheld == {"cap.png": "dark"}
    assert not list((tmp_path / "out").glob("labels*"))


def test_soil_is_a_true_zero_unless_no_head_could_be_seen_on_it():
    detector = Detector(BlobRuntime())
    assert (detector.judge(soil()).count, detector.judge(soil()).checks) == (0, ())
    assert detector.judge(soil(), mm_per_pixel=5).withheld == "heads too small (4 pixels)"


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.95])
def test_the_users_threshold_does_not_change_the_verdict(threshold):
    judged = Detector(BlobRuntime(), threshold).judge(FIELD)
    assert (judged.count, judged.checks) == (len(BOXES) * (threshold < 0.9), ())


def test_a_flaw_or_middling_scores_mark_a_count_and_both_withhold_it():
    sharp, soft = ArraySource(FIELD), ArraySource(cv2.GaussianBlur(FIELD, (0, 0), 6))
    assert judge(soft, scored(0.9), 0.5, INFO).checks == ("blurred",)
    assert judge(sharp, scored(0.9, 0.5), 0.5, INFO).checks == ("unlike the training photos",)
    assert judge(soft, scored(0.9, 0.5), 0.5, INFO).withheld == "blurred"
    assert "no scale" in judge(sharp, scored(0.4), 0.5, INFO, has_scale=False).withheld
    assert judge(sharp, scored(0.9, 0.5), 0.5, replace(INFO, usual=None)).checks == ()


def test_what_is_usual_follows_the_validation_photos_and_outlasts_a_new_threshold(tmp_path):
    Image.fromarray(FIELD).save(tmp_path / "val.png")
    info = with_usual(INFO, [scored(0.9, 0.5)], [tmp_path / "val.png"])
    for info_now in (info, replace(info, threshold=0.1)):
        assert not judge(ArraySource(FIELD), scored(0.9, 0.5), 0.5, info_now).checks
        assert judge(ArraySource(FIELD), scored(0.9, 0.5, 0.5, 0.5), 0.5, info_now).checks


def test_a_few_stray_boxes_a_tile_do_not_spoil_a_large_empty_photo():
    verdict = judge(ArraySource(soil(1280)), scored(0.3), 1, INFO, has_scale=False)
    assert (verdict.withheld, verdict.checks) == (None, ())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"mm_per_pixel": 1, "photo_area": 0.04}, ""),
        ({"mm_per_pixel": 0.1}, "heads do not fit the ground scale"),
        ({"photo_area": 6}, "heads do not fit the photo's area"),
    ],
)
def test_a_figure_that_the_heads_belie_is_marked(tmp_path, save_photo, options, reason):
    save_photo("a.png")
    (row,) = count(tmp_path, **options)
    assert (row["count"], (row["check"] or "").partition(" (")[0]) == (15, reason)


def test_a_runs_photos_are_compared_with_one_another(tmp_path):
    for seed, diameter in enumerate([24, 26, 22, 24, 24, 60]):
        blobs = draw_blobs(512, 512, diameter, spacing=3, seed=seed)[0]
        photo = Image.fromarray(np.maximum(blobs, soil(512, seed)))
        photo.save(tmp_path / f"{seed}.png")
        if seed == 0:
            photo.resize((400, 400)).save(tmp_path / "sent.jpg", quality=70)
    checks = count(tmp_path, tmp_path).checks
    assert checks.pop("sent.jpg") == ("a duplicate (of 0.png)",)
    assert checks.pop("5.png")[0].startswith("a scale unlike the other photos'")
    assert not checks


def test_strange_colours_mark_a_count_only_with_more_doubt_than_is_usual(tmp_path):
    Image.fromarray(FIELD).save(tmp_path / "val.png")
    usual, more = scored(0.9, 0.9, 0.9, 0.5), scored(0.9, 0.9, 0.5)
    info, blue = with_usual(INFO, [usual], [tmp_path / "val.png"]), FIELD[..., ::-1].copy()
    marked = [
        bool(judge(ArraySource(image), found, 0.5, info).checks)
        for image, found in ((FIELD, more), (blue, usual), (blue, more))
    ]
    assert marked == [False, False, True]


@pytest.mark.parametrize("cover", [np.zeros_like, lambda part: cv2.blur(part, (45, 45))])
def test_a_shadow_or_a_smear_over_a_third_of_a_photo_marks_its_count(cover, real_data):
    image, detector = read_image(real_data / "gwhd/images/4e2b8a4a6.jpg").copy(), Detector()
    assert detector.judge(image).checks == ()
    image[200:540] = cover(image[200:540])
    assert "partly hidden" in detector.judge(image).checks


def test_only_the_valid_part_of_an_image_is_judged():
    image, valid = np.zeros((1024, 1024, 3), np.uint8), np.zeros((1024, 1024), bool)
    image[:256, :256], valid[:256, :256] = FIELD, True
    judged = Detector(BlobRuntime(), scale=0.5).judge(ArraySource(image, valid))
    assert (judged.count, judged.checks) == (len(BOXES), ())


def test_the_bundled_model_withholds_ruined_photos_and_counts_bare_ground(real_data):
    detector, photo = Detector(), read_image(real_data / "gwhd/images/4e2b8a4a6.jpg")
    assert detector.judge(photo).count > 10
    assert detector.judge(photo // 200).withheld == "dark"
    assert detector.judge(cv2.GaussianBlur(photo, (0, 0), 25)).withheld == "blurred"
    for path in sorted((real_data / "no-wheat/images").glob("agrofelis_*"))[:3]:
        assert detector.judge(path).count == 0
