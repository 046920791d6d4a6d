"""Boxes follow pixels, and pixels are what other libraries would make."""

import cv2
import numpy as np
import pytest

from tests.loader.devices import DEVICES
from tests.loader.sets import dataset_of, outputs
from wheatedge import Loader, Recipe
from wheatedge.kernels.records import PAD

pytestmark = pytest.mark.parametrize("device", DEVICES)

GEOMETRIES = {
    "flips": Recipe(p_flip_horizontal=0.5, p_flip_vertical=0.5),
    "quarter turns": Recipe(p_quarter_turn=1, shift=True),
    "rotation": Recipe(p_rotate=1),
    "rescale": Recipe(p_rescale=1, rescale=(0.5, 2), shift=True),
    "mosaic": Recipe(p_mosaic=1, p_rotate=1, p_rescale=1, p_flip_vertical=0.5, shift=True),
}


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("scale", [None, 0.7])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_boxes_enclose_the_marks_that_they_label(tmp_path, device, name, scale):
    rng = np.random.default_rng(1)
    images, boxes = [], []
    for width, height in rng.integers(150, 300, (8, 2)):
        centre, reach = rng.uniform(0.3, 0.7, 2) * (width, height), rng.uniform(18, 40, 2)
        y, x = np.indices((height, width)) + 0.5
        inside = ((x - centre[0]) / reach[0]) ** 2 + ((y - centre[1]) / reach[1]) ** 2 < 1
        images.append(np.where(inside[..., None], [255, 0, 0], 0).astype(np.uint8))
        boxes.append([*(centre - reach), *(centre + reach)])
    recipe = GEOMETRIES[name].changed(min_visible=0)
    dataset = dataset_of(tmp_path, images, boxes)
    loader, whole = Loader(dataset, size=161, scale=scale, recipe=recipe, device=device), 0
    for _, image, found, _ in [out for _ in range(8) for out in outputs(loader)]:
        unexplained = image[..., 0] > 127
        for left, top, right, bottom in found:
            rows = slice(max(int(top) - 1, 0), int(bottom) + 2)
            columns = slice(max(int(left) - 1, 0), int(right) + 2)
            y, x = np.nonzero(image[rows, columns, 0] > 127)
            unexplained[rows, columns] = False
            cut = (np.array([left, top, right, bottom]) % 1 == 0).any()  # At a seam or an edge.
            if not cut:
                whole += 1
                x, y = x + columns.start, y + rows.start
                mark = [x.min(), y.min(), x.max() + 1, y.max() + 1]
                np.testing.assert_allclose(mark, [left, top, right, bottom], atol=2.01)
        assert unexplained.sum() <= 2
    assert whole > 15


@pytest.mark.parametrize("size", [(256, 256), (203, 131), (97, 401), (128, 77), (50, 37), (900, 2)])
def test_none_is_resize_and_pad_with_every_box_kept(tmp_path, device, size):
    width, height = size
    image = noise(width, height)
    boxes = np.array([[0, 0, 1, 1], [width - 1, height - 1, width, height], [-90, -70, 9, 2]])
    dataset = dataset_of(tmp_path, [image], [boxes])
    ((_, out, found, labels),) = outputs(Loader(dataset, size=128, recipe="none", device=device))
    fitted = [max(round(side * 128 / max(size)), 1) for side in size]
    shrinks = max(size) >= 128
    resized = cv2.resize(
        image, fitted, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )
    expected = np.full((128, 128, 3), PAD)
    expected[: fitted[1], : fitted[0]] = resized
    np.testing.assert_allclose(out, expected, atol=0 if max(size) % 128 == 0 else 2 - shrinks)
    np.testing.assert_allclose(
        found, boxes.clip(0) * np.tile(np.divide(fitted, size), 2), atol=1e-4
    )
    assert labels.tolist() == [0, 1, 2]


def test_a_crop_at_half_scale_is_a_copy_of_the_halved_image(tmp_path, device):
    image = noise(256, 256)
    halved = cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA)
    views = [np.ascontiguousarray(np.rot90(halved, turns)) for turns in range(4)]
    recipe, places = Recipe(p_quarter_turn=1), set()
    loader = Loader(dataset_of(tmp_path, [image]), size=80, scale=0.5, recipe=recipe, device=device)
    for _, crop, _, _ in [out for _ in range(12) for out in outputs(loader)]:
        errors = np.stack([cv2.matchTemplate(view, crop, cv2.TM_SQDIFF) for view in views])
        turns, y, x = np.unravel_index(errors.argmin(), errors.shape)
        np.testing.assert_array_equal(crop, views[turns][y : y + 80, x : x + 80])
        places.add((turns, y, x))
    assert len(places) == 12


def test_a_turned_crop_is_filled_with_image_where_it_can_be(tmp_path, device):
    dataset = dataset_of(tmp_path, np.zeros((40, 256, 256, 3), np.uint8))
    loader = Loader(dataset, size=80, scale=0.5, recipe=Recipe(p_rotate=1), device=device)
    assert not any(batch.images.any() for batch in loader)


@pytest.mark.parametrize("zoom", [0.12, 0.3, 0.55, 0.79])
def test_shrinking_does_not_alias(tmp_path, device, zoom):
    chequer = np.indices((256, 256, 3))[:2].sum(axis=0) % 2 * 228  # Whose mean is the padding's.
    recipe = Recipe(p_rotate=1, p_rescale=1, rescale=(zoom, zoom))
    dataset = dataset_of(tmp_path, [chequer.astype(np.uint8)])
    ((_, out, _, _),) = outputs(Loader(dataset, size=256, recipe=recipe, device=device))
    assert np.abs(out.astype(int) - PAD).max() <= 1


def test_masks_turn_with_their_boxes_in_the_sources_colour(tmp_path, device):
    image = np.full((120, 200, 3), (10, 200, 30), np.uint8)
    image[30:80, 60:150] = (250, 0, 0)
    dataset = dataset_of(tmp_path, [image] * 30, [[66, 36, 144, 74]] * 30)
    plain = Recipe(p_rotate=1, p_flip_vertical=0.5, p_aug=1, p_mask=1, alpha_w=0.9, alpha_h=0.9)
    before, after = (
        np.stack([out[1] for out in outputs(Loader(dataset, size=100, recipe=r, device=device))])
        for r in (plain, plain.changed(masking="bboxcut"))
    )
    changed = (before != after).any(axis=3)
    assert changed.any(axis=(1, 2)).sum() > 25
    assert (before[changed] == (250, 0, 0)).all() and (after[changed] == (10, 200, 30)).all()


def test_noise_is_gaussian_and_white(tmp_path, device):
    dataset = dataset_of(tmp_path, np.full((1, 200, 200, 3), 128, np.uint8))
    recipe = Recipe(p_noise=1, noise=(10, 10))
    ((_, out, _, _),) = outputs(Loader(dataset, size=200, recipe=recipe, device=device))
    z = (out - 128.0) / 10
    np.testing.assert_allclose([z.mean(), z.std(), (z**4).mean() / 3], [0, 1, 1], atol=0.06)
    assert all(abs((z * np.roll(z, 1, axis)).mean()) < 0.03 for axis in range(3))
