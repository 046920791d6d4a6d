from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.inference.blobs import BLOB, SOIL, BlobRuntime, draw_blobs
from wheatedge import Detector, load_dataset
from wheatedge.data.images import read_image
from wheatedge.inference.source import ArraySource


def find(image, expected_scale=None, runtime=None):
    """The count, the scale and the number of passes. The runtime knows blobs of 12 pixels."""
    runtime = runtime or BlobRuntime()
    found, scale = Detector(runtime).find(ArraySource(image), 0.5, expected_scale)
    return len(found), scale, len(runtime.inputs)


@pytest.mark.parametrize("diameter", [12, 14, 24, 34, 56, 100, 180])
@pytest.mark.parametrize("shape", [(13, 8), (9, 9)])
def test_the_scale_is_found_from_the_blobs(diameter, shape):
    image, boxes = draw_blobs(*(2 * diameter * np.array(shape)).tolist(), diameter)
    count, scale, _ = find(image)
    assert count == len(boxes)
    assert scale * diameter == pytest.approx(12, rel=0.25)


@pytest.mark.parametrize("diameter", [22, 24, 30])
def test_an_ordinary_image_takes_one_pass_though_sites_differ_in_head_size(diameter):
    image, boxes = draw_blobs(256, 256, diameter)
    assert find(image) == (len(boxes), 0.5, 1)


@pytest.mark.parametrize("side", [150, 200, 589, 1024])
def test_a_copy_at_another_resolution_is_seen_as_the_original_is(side):
    image, boxes = draw_blobs(256, 256)
    copy = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    assert find(copy) == (len(boxes), 128 / side, 1)


def test_a_frame_is_rescaled_when_its_heads_say_so():
    image, boxes = draw_blobs(128, 128, diameter=24, spacing=1.6)
    assert find(image)[:2] == (len(boxes), pytest.approx(0.5, rel=0.1))


def test_sure_heads_need_no_second_look_when_they_are_rescaled_a_little():
    image, boxes = draw_blobs(256, 256, diameter=40)
    count, scale, passes = find(image)
    assert (count, passes) == (len(boxes), 2) and scale < 0.5


def test_a_large_photo_costs_two_passes_more_than_its_tiles():
    runtime, (image, boxes) = BlobRuntime(), draw_blobs(1200, 900)
    Detector(runtime, scale=0.5)(image)
    assert find(image) == (len(boxes), 0.5, len(runtime.inputs) + 2)


def test_an_empty_frame_takes_one_pass():
    assert find(np.full((96, 128, 3), SOIL, np.uint8)) == (0, 1, 1)


def test_a_stray_speck_on_soil_is_not_enlarged_into_a_head():
    soil = np.full((256, 256, 3), SOIL, np.uint8)
    cv2.circle(soil, (100, 100), 3, BLOB, -1)
    assert find(soil)[:2] == (0, 0.5)


def test_the_users_scale_is_kept_unless_the_heads_contradict_it():
    image, boxes = draw_blobs(900, 700, diameter=48)
    assert find(image, expected_scale=0.3)[:2] == (len(boxes), 0.3)
    assert find(image, expected_scale=30)[0] == len(boxes)


def test_a_fixed_scale_never_searches():
    runtime, (image, _) = BlobRuntime(), draw_blobs(256, 256, diameter=70)
    Detector(runtime, scale=0.5)(image)
    assert len(runtime.inputs) == 1


def test_a_training_image_of_the_inputs_size_keeps_the_training_scale():
    image, boxes = draw_blobs(256, 256)
    assert find(image, runtime=BlobRuntime(input_size=256)) == (len(boxes), 0.5, 1)


def test_a_model_of_very_small_objects_keeps_its_training_scale():
    runtime, (image, boxes) = BlobRuntime(), draw_blobs(256, 256, diameter=8, spacing=5)
    runtime.info = replace(runtime.info, object_size=4.5)
    assert find(image, runtime=runtime) == (len(boxes), 0.5, 1)


@pytest.mark.parametrize("enlarged", [1, 2.3])
def test_the_bundled_model_invents_no_field_in_bare_or_sparse_photos(real_data, enlarged):
    samples = load_dataset(real_data / "gwhd").split("train").samples
    detector = Detector()
    for sample in sorted(samples, key=lambda sample: len(sample.labels))[:24]:
        image = cv2.resize(read_image(sample.path), None, fx=enlarged, fy=enlarged)
        assert len(detector(image)) <= len(sample.labels) + 12, sample.path.name


@pytest.mark.parametrize("corner", [(0, 0), (0, 1900), (1300, 600), (1900, 1900)])
def test_the_scale_of_a_mostly_blank_mosaic_is_found(corner):
    patch, boxes = draw_blobs(200, 200, diameter=10)
    image, valid = np.zeros((2100, 2100, 3), np.uint8), np.zeros((2100, 2100), bool)
    window = tuple(slice(start, start + 200) for start in corner)
    image[window], valid[window] = patch, True
    found, scale = Detector(BlobRuntime()).find(ArraySource(image, valid), 0.5, None)
    assert len(found) == len(boxes) and scale * 10 == pytest.approx(12, rel=0.25)


def test_a_ground_scale_that_fits_one_tile_costs_no_second_look():
    image, boxes = draw_blobs(256, 256)
    assert find(image, expected_scale=0.48) == (len(boxes), 0.48, 1)
