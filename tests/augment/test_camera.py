"""The camera's effects through the loader, against OpenCV and plain arithmetic."""

import cv2
import numpy as np
import pytest

from tests.augment.planning import planned, random_boxes
from wheatedge import Dataset, Loader, Recipe, WheatedgeError
from wheatedge.augment.recipe import RECIPES
from wheatedge.data.dataset import Sample
from wheatedge.data.synthetic import draw_field

SIDE = 192
PHOTO, BOXES = draw_field(SIDE, 12, seed=0)
INNER = np.s_[16:-16, 16:-16]


@pytest.fixture(scope="module")
def render(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "photo.png"
    cv2.imwrite(str(path), PHOTO[..., ::-1])
    data = Dataset((Sample(path, BOXES, np.zeros(len(BOXES), np.int64)),), ("head",))

    def render(seed=0, **recipe):
        batch = next(iter(Loader(data, size=SIDE, recipe=Recipe(**recipe), seed=seed)))
        np.testing.assert_allclose(batch.boxes_xyxy[0].cpu(), BOXES, atol=1e-3)
        return batch.images[0].permute(1, 2, 0).cpu().numpy().astype(float)

    return render


def distance(first, second):
    return np.abs(first - second)[INNER].mean()


@pytest.mark.parametrize("sigma", [1, 2, 3.5])
def test_defocus_is_nearest_to_a_gaussian_blur_of_its_own_size(render, sigma):
    blurred = render(p_defocus=1, defocus=(sigma, sigma))
    less, same, more = (
        distance(blurred, cv2.GaussianBlur(PHOTO, (0, 0), sigma * factor)) for factor in (0.5, 1, 2)
    )
    assert same < min(less, more)


@pytest.mark.parametrize("seed", range(4))
def test_motion_blur_is_a_streak_at_some_angle(render, seed):
    def streak(degrees):
        line = np.zeros((17, 17), np.float32)
        line[8, 1:-1] = 1
        line = cv2.warpAffine(line, cv2.getRotationMatrix2D((8, 8), degrees, 1), (17, 17))
        return cv2.filter2D(PHOTO, -1, line / line.sum())

    blurred = render(seed, p_motion=1, motion=(15, 15))
    distances = [distance(blurred, streak(degrees)) for degrees in range(0, 180, 5)]
    assert min(distances) < max(distances) / 4


def test_sharpening_steepens_edges_and_keeps_the_mean(render):
    sharpened = render(p_sharpen=1, sharpen=(1, 1))
    assert np.diff(sharpened, axis=0).std() > 1.3 * np.diff(PHOTO.astype(float), axis=0).std()
    assert sharpened.mean() == pytest.approx(PHOTO.mean(), abs=1)


def test_lost_colour_and_lost_light_are_what_opencv_gives(render):
    grey = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)[..., None]
    assert np.abs(render(p_grey=1) - grey).max() <= 1
    assert np.abs(render(p_dim=1, dim=(0.1, 0.1)) - 0.1 * PHOTO).max() <= 0.51


@pytest.mark.parametrize(("slope", "gamma"), [(2, 0.6), (0.5, 1.45)])
def test_a_tone_curve_is_shaped_like_a_gamma(render, slope, gamma):
    toned = render(p_tone=1, tone=(slope, slope), white_balance=0)
    assert distance(toned, 255 * (PHOTO / 255) ** gamma) < distance(toned, PHOTO) / 3


def test_the_field_recipe_shows_heads_over_a_twentyfold_range_and_enlarges_empty_photos():
    sizes = [(256, 256)] * 400
    boxes = [random_boxes(np.random.default_rng(0), index % 2, sizes[0]) for index in range(400)]
    tiles = planned(RECIPES["field"], sizes, boxes, 256)[0].tiles
    zooms = 65536 * tiles["width"] / 256 / np.hypot(tiles["u"][:, 1], tiles["u"][:, 2])
    labelled, empty = zooms[tiles["sample"] % 2 == 1], zooms[tiles["sample"] % 2 == 0]
    assert labelled.max() / labelled.min() > 20
    assert np.median(labelled) == pytest.approx(1, abs=0.15)
    assert np.median(empty) > 1.5


def test_a_tile_cannot_have_more_than_one_blur():
    with pytest.raises(WheatedgeError, match="add up"):
        Recipe(p_defocus=0.6, p_motion=0.6)
