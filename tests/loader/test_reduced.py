"""JPEG files that are shrunk as they are decoded."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.loader.sets import assert_same, dataset_of, outputs
from wheatedge import Loader, Recipe
from wheatedge.augment.recipe import RECIPES

REDUCING = Recipe(reduce_jpeg=True, mask_colour="black")


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (64, 128, 256, 96, 65)]
    return dataset_of(tmp_path, images, [[8, 8, 56, 56]] * 5, suffix=".jpg")


def test_the_pixels_are_those_of_pillows_draft(photos):
    loader = Loader(photos, size=32, recipe=REDUCING, device="cpu")
    for index, image, _, _ in outputs(loader):
        with Image.open(photos.samples[index].path) as photo:
            if photo.width % 2 == 0:  # Half of an odd side would move the boxes.
                photo.draft("RGB", (32, 32))
            expected = cv2.resize(np.array(photo), (32, 32), interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(image.astype(int), expected, atol=1)


@pytest.mark.parametrize("cache", ["ram", "disk", "stream"])
def test_every_cache_and_path_gives_one_stream(photos, route, cache):
    photos = type(photos)(photos.samples[:4], photos.class_names)
    expected = outputs(Loader(photos, size=32, device="cpu", path="thin"))
    for _ in range(2):
        batches = outputs(Loader(photos, size=32, cache=cache, **route))
        assert_same(batches, expected, grey_levels=route["device"] == "cuda")


@pytest.mark.parametrize("cache", ["ram", "disk"])
def test_the_papers_colour_gets_the_whole_photo_even_after_a_reduced_pass(photos, cache):
    loader = Loader(photos, size=32, recipe=REDUCING, cache=cache, device="cpu")
    list(loader)
    paper = RECIPES["bboxcut"].changed(p_aug=1, p_mask=1)
    loader.recipe = paper.changed(reduce_jpeg=True)
    loader.seek(0)
    assert_same(outputs(loader), outputs(Loader(photos, size=32, recipe=paper, device="cpu")))
