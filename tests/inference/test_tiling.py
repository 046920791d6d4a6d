import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import Detections, Detector, WheatedgeError
from wheatedge.inference.seams import join
from wheatedge.inference.tiles import divide, whole


def assert_finds_each_once(found, boxes, tolerance):
    assert len(found) == len(boxes)
    errors = np.abs(found.boxes_xyxy[:, None] - boxes).max(axis=2)
    assert sorted(errors.argmin(axis=1)) == list(range(len(boxes)))
    assert errors.min(axis=1).max() <= tolerance


@pytest.mark.parametrize("seed", range(20))
def test_every_pixel_has_one_owner_that_sees_it_with_half_the_overlap_around(seed):
    width, height, side = np.random.default_rng(seed).integers([1, 1, 30], [300, 300, 90]).tolist()
    x, y = np.meshgrid(np.arange(width) + 0.25, np.arange(height) + 0.25)
    owners = np.zeros((height, width), int)
    for tile in divide(whole(width, height), side, overlap=10):
        left, top, right, bottom = tile.core
        owners += (x >= left) & (x < right) & (y >= top) & (y < bottom)
        assert tile.size == (min(side, width), min(side, height))
        assert (np.subtract(tile.core[:2], 5).clip(0) >= tile.window[:2]).all()
        assert (np.add(tile.core[2:], 5).clip(max=[width, height]) <= tile.window[2:]).all()
    assert (owners == 1).all()


@pytest.mark.parametrize("seed", range(16))
def test_blobs_on_seams_are_found_once_at_any_scale_and_shape(seed):
    rng = np.random.default_rng(seed)
    diameter = int(rng.choice([8, 12, 18, 24, 40, 70]))
    width, height = (rng.uniform(3, 30, 2) * diameter).astype(int).tolist()
    image, boxes = draw_blobs(width, height, diameter, spacing=1.8, seed=seed)
    found = Detector(BlobRuntime(), scale=12 / diameter)(image)
    assert_finds_each_once(found, boxes, tolerance=diameter / 5)


@pytest.mark.parametrize("queries", [8, 12, 30])
def test_counts_do_not_stop_at_the_query_limit(queries):
    image, boxes = draw_blobs(520, 400, spacing=1.5)
    assert_finds_each_once(Detector(BlobRuntime(queries))(image), boxes, tolerance=4)


def test_the_threshold_changes_neither_the_scale_nor_the_splitting():
    image, _ = draw_blobs(900, 700, diameter=50, spacing=1.5)
    runtimes = [BlobRuntime(queries=12) for _ in range(3)]
    for runtime, threshold in zip(runtimes, (0, 0.5, 1), strict=True):
        Detector(runtime, threshold)(image)
    assert np.array_equal(runtimes[0].inputs, runtimes[1].inputs)
    assert np.array_equal(runtimes[2].inputs, runtimes[1].inputs)


def test_splitting_ends_when_a_model_reports_heads_everywhere():
    runtime = BlobRuntime(queries=100)
    specks, _ = draw_blobs(128, 128, diameter=2, spacing=3)
    runtime.info = replace(runtime.info, threshold=0)
    Detector(runtime, scale=1)(specks)
    assert 1 < len(runtime.inputs) < 100


def detections(*rows):
    rows = np.array(rows, np.float32).reshape(-1, 5)
    return Detections(rows[:, :4], rows[:, 4], np.zeros(len(rows), np.int64))


TWO_TILES = divide(whole(180, 100), side=100, overlap=20)


@pytest.mark.parametrize(("shift_a", "shift_b"), list(itertools.product([-1, 1], repeat=2)))
def test_tiles_that_disagree_about_the_side_of_the_seam_give_one_head(shift_a, shift_b):
    found = [detections([82 + shift, 10, 98 + shift, 30, 0.9]) for shift in (shift_a, shift_b)]
    assert len(join(TWO_TILES, found)) == 1


def test_a_head_longer_than_the_overlap_is_put_together():
    halves = [detections([55, 10, 100, 30, 0.9]), detections([80, 10, 130, 30, 0.8])]
    assert join(TWO_TILES, halves).boxes_xyxy.tolist() == [[55, 10, 130, 30]]


def test_overlapping_neighbours_on_a_seam_both_survive():
    pair = [82, 10, 97, 40, 0.9], [84, 16, 99, 46, 0.8]
    assert len(join(TWO_TILES, [detections(*pair), detections(*pair)])) == 2


def test_a_head_takes_the_score_of_the_tile_that_sees_it_best_not_the_higher_one():
    found = [detections([70, 10, 95, 30, 0.3]), detections([80, 10, 95, 30, 0.9])]
    assert join(TWO_TILES, found).scores.tolist() == [np.float32(0.3)]


def test_a_frame_of_the_inputs_size_goes_through_once_and_uncopied():
    runtime, (frame, boxes) = BlobRuntime(), draw_blobs(128, 128, diameter=12)
    assert_finds_each_once(Detector(runtime)(frame), boxes, tolerance=0)
    assert len(runtime.inputs) == 1
    assert np.shares_memory(runtime.inputs[0], frame)


def test_padding_is_grey_at_the_right_and_bottom():
    runtime, (image, _) = BlobRuntime(), draw_blobs(100, 60, diameter=12)
    Detector(runtime, scale=1)(image)
    expected = np.pad(image, ((0, 68), (0, 28), (0, 0)), constant_values=114)
    assert np.array_equal(runtime.inputs[0][0], expected)


def test_a_smaller_input_changes_the_window_and_not_the_scale():
    image, boxes = draw_blobs(256, 256)
    runtime = BlobRuntime(input_size=96)
    assert_finds_each_once(Detector(runtime)(image), boxes, tolerance=3)
    assert len(runtime.inputs) == 4


def test_boxes_are_in_the_pixels_of_the_upright_photo(tmp_path):
    image, boxes = draw_blobs(400, 300)
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(image)).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    assert_finds_each_once(Detector(BlobRuntime())(tmp_path / "turned.jpg"), boxes, tolerance=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (3, 2)])
def test_slivers_hold_nothing(shape):
    assert len(Detector(BlobRuntime())(np.zeros((*shape, 3), np.uint8))) == 0


@pytest.mark.parametrize(
    "image",
    [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), None],
)
def test_what_is_not_an_rgb_image_is_refused(image):
    with pytest.raises(WheatedgeError, match="uint8 RGB"):
        Detector(BlobRuntime())(image)


@pytest.mark.parametrize("option", [{"threshold": 50}, {"threshold": np.nan}, {"scale": 0}])
def test_senseless_options_are_refused(option):
    with pytest.raises(WheatedgeError, match="must be"):
        Detector(BlobRuntime(), **option)
